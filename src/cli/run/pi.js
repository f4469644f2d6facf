// The extension that `secateur run` gives pi. `pi.rs` puts three constants before it:
// `addresses` has the proxy's URL for each base URL, `providers` has it for each provider that is
// to be told of it, and `isGuarded` says whether the policy keeps secrets from the provider.

// These APIs do not send everything with `fetch`.
const UNFETCHED = ["openai-codex-responses", "bedrock-converse-stream"];

const isUnder = (url, base) => url === base || url.startsWith(`${base}/`);

function throughProxy(url) {
  const base = Object.keys(addresses).find((known) => isUnder(url, known));
  return base && addresses[base] + url.slice(base.length);
}

const addressOf = (model) => (model.baseUrl ?? "").replace(/\/+$/, "");

const isRouted = (model) =>
  Object.values(providers).includes(addressOf(model)) ||
  (!UNFETCHED.includes(model.api) && throughProxy(addressOf(model)) !== undefined);

const refusal = (model) =>
  `secateur: the provider \`${model.provider}\` would go past the proxy and the policy's guard; ` +
  "choose another, or give its baseUrl in models.json";

export default (pi) => {
  // The user's extensions load later, so one that moves a provider has the last word, and keeps its key.
  Object.entries(providers).forEach(([name, baseUrl]) => pi.registerProvider(name, { baseUrl }));

  // For the other providers, the address changes only as the request leaves.
  const send = globalThis.fetch;
  globalThis.fetch = (target, options) => {
    const url = throughProxy(target.url ?? String(target));
    return send(url === undefined ? target : target.url ? new Request(url, target) : url, options);
  };

  pi.on("session_start", (_, context) => {
    // Before its first sign-in, pi has a placeholder for a model.
    if (isGuarded && context.model && context.model.provider !== "unknown" && !isRouted(context.model)) {
      console.error(refusal(context.model));
      process.exit(2);
    }
  });

  pi.on("model_select", async ({ model, previousModel }, context) => {
    if (isGuarded && !isRouted(model)) {
      context.ui.notify(refusal(model), "error");
      if (!previousModel || !isRouted(previousModel) || !(await pi.setModel(previousModel))) {
        process.exit(2);
      }
    }
  });
};
