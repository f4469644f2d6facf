//! The `secateur` command.

fn main() -> std::process::ExitCode {
    secateur::cli::main()
}
