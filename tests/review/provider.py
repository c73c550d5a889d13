"""A mock OpenID provider on loopback that issues ID tokens with `claims`."""

import json
import secrets
import threading
import time
from base64 import b64encode, urlsafe_b64encode
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from joserfc import jwt
from joserfc.jwk import ECKey

CLIENT, SECRET = "review", "made-up-secret"


def generate_key():
    return ECKey.generate_key("P-256", {"kid": "one"})


class OidcProvider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.issuer = f"http://127.0.0.1:{self.server_port}"
        self.published_key = self.signing_key = generate_key()
        self.claims = {"email": "ada@example.com"}
        self.grants = {}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def sign_in(self, url):
        """Authorize the request at `url` and return the callback URL."""
        assert url.startswith(f"{self.issuer}/authorize?")
        params = dict(parse_qsl(urlsplit(url).query))
        self.grants[code := secrets.token_hex()] = params
        return f"{params['redirect_uri']}?{urlencode({'code': code, 'state': params['state']})}"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        issuer = self.server.issuer
        if self.path == "/keys":
            return self._send_json(200, {"keys": [self.server.published_key.as_dict(private=False)]})
        if self.path.startswith("/authorize?"):
            self.send_response(302)
            self.send_header("location", self.server.sign_in(issuer + self.path))
            return self.end_headers()
        endpoints = {"authorization_endpoint": "/authorize", "token_endpoint": "/token", "jwks_uri": "/keys"}
        metadata = {"issuer": issuer, "id_token_signing_alg_values_supported": ["ES256"]}
        return self._send_json(200, metadata | {name: issuer + path for name, path in endpoints.items()})

    def do_POST(self):
        given = dict(parse_qsl(self.rfile.read(int(self.headers["content-length"])).decode()))
        grant = self.server.grants.pop(given["code"], {})
        proof = urlsafe_b64encode(sha256(given["code_verifier"].encode()).digest()).rstrip(b"=").decode()
        known = self.headers["authorization"] == f"Basic {b64encode(f'{CLIENT}:{SECRET}'.encode()).decode()}"
        if not known or grant.get("code_challenge") != proof:
            return self._send_json(400, {"error": "invalid_grant"})
        now = int(time.time())
        claims = {"iss": self.server.issuer, "aud": CLIENT, "sub": "1", "iat": now, "exp": now + 600}
        claims |= {"nonce": grant["nonce"], **self.server.claims}
        token = jwt.encode({"alg": "ES256", "kid": "one"}, claims, self.server.signing_key)
        return self._send_json(200, {"access_token": "unused", "token_type": "Bearer", "id_token": token})

    def _send_json(self, status, body):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
