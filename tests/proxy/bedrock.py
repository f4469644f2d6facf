"""Prints the URL of a mock Bedrock that checks signatures. Then sends a request to each proxy on standard input."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import botocore.session
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.exceptions import ClientError

PROFILE = "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.anthropic.claude-sonnet-4-5-20250929-v1:0"


class Bedrock(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        fields = dict(field.strip(",").split("=") for field in self.headers["Authorization"].split()[1:])
        signed = {name: self.headers[name] for name in fields["SignedHeaders"].split(";")}
        request = AWSRequest("POST", f"http://{self.headers['Host']}{self.path}", signed, body)
        request.context["timestamp"] = self.headers["X-Amz-Date"]
        signer = SigV4Auth(Credentials("PROXY", "secret", "token"), "bedrock", "eu-west-1")
        expected = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
        is_right = fields["Signature"] == expected and signed["x-amz-security-token"] == "token"
        result = json.loads(body)["messages"][2]["content"][0]["toolResult"]["content"][0]["text"]
        text = f"signed by {fields['Credential'].split('/')[0]}: {result}" if is_right else "wrongly signed"
        reply = json.dumps({"output": {"message": {"role": "assistant", "content": [{"text": text}]}}}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)


server = HTTPServer(("127.0.0.1", 0), Bedrock)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(f"http://127.0.0.1:{server.server_port}", flush=True)
contents = [
    {"text": "Read."},
    {"toolUse": {"toolUseId": "a", "name": "read", "input": {}}},
    {"toolResult": {"toolUseId": "a", "content": [{"text": "long"}]}},
    {"text": "Done."},
    {"text": "More."},
]
messages = [{"role": ["user", "assistant"][place % 2], "content": [block]} for place, block in enumerate(contents)]
for url in sys.stdin.read().split():
    session = botocore.session.get_session()
    session.set_credentials("PROXY", "secret", "token")
    client = session.create_client("bedrock-runtime", "eu-west-1", endpoint_url=url)
    try:
        print(client.converse(modelId=PROFILE, messages=messages)["output"]["message"]["content"][0]["text"])
    except ClientError as error:
        print(error.response["Error"]["Message"])
