"""A real OpenID Connect provider on loopback: npm's oidc-provider, which enforces PKCE and rotates refresh tokens."""

import json
import shutil
import subprocess
import time
import urllib.request
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from jwt.algorithms import RSAAlgorithm

from scheduler.localstack.ports import free_port
from tests.support.processes import SECRET_KEYS, TOKEN, http_status
from tests.support.waiting import wait_until

SECRET = "s3cret+with/odd=ch:ars&%41"
RULES = [
    {"claim": "groups", "value": "sre", "role": "operator"},
    {"claim": "groups", "value": "{tenant}/writers", "role": "write"},
    {"claim": "groups", "value": "{tenant}/readers", "role": "read"},
    {"claim": "email", "value": "*@acme.example", "role": "read", "tenants": ["acme"]},
]


def install(folder):
    assert shutil.which("npm"), "this test needs Node.js 18 or later and npm: `apt-get install nodejs npm`"
    shutil.copytree(Path(__file__).with_name("oidc_provider"), folder, dirs_exist_ok=True)
    command = ["npm", "install", "--no-package-lock", "--ignore-scripts", "--no-audit", "--prefer-offline"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder


class OidcProvider:
    """It has the clients `public`, `basic` and `post`, and `brief`, which gets no refresh token."""

    def __init__(self, folder, redirect_url="http://127.0.0.1:1/"):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.redirect_url = redirect_url
        self._folder = folder
        self._accounts = {}
        self._accounts_file = folder / f"accounts-{self.port}.json"
        self._process = None
        self.new_key()

    def new_key(self):
        """The provider publishes it from its next start."""
        self.key, self.key_id = rsa.generate_private_key(65537, 2048), f"key-{time.monotonic_ns()}"

    def start(self):
        ways = {"public": "none", "brief": "none", "basic": "client_secret_basic", "post": "client_secret_post"}
        clients = [
            {
                "client_id": name,
                "client_secret": SECRET,
                "token_endpoint_auth_method": way,
                "application_type": "web" if name == "brief" else "native",  # a native client may use any port
                "redirect_uris": [self.redirect_url],
                "grant_types": ["authorization_code"] + ["refresh_token"] * (name != "brief"),
            }
            for name, way in ways.items()
        ]
        keys = [RSAAlgorithm.to_jwk(self.key, as_dict=True) | {"kid": self.key_id}]
        del keys[0]["key_ops"]
        options = {"port": self.port, "keys": keys, "clients": clients, "accountsFile": str(self._accounts_file)}
        with (self._folder / f"provider-{self.port}.log").open("ab") as log:
            command = ["node", "provider.js", json.dumps(options)]
            self._process = subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log)
        wait_until(lambda: http_status(f"{self.url}/jwks") == 200)
        return self

    def stop(self):
        self._process.kill()
        self._process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_error):
        self.stop()

    def settings(self, client="public", **more):
        secret = {"oidc_client_secret": SECRET} if client in ("basic", "post") else {}
        named = {"oidc_issuer": self.url, "oidc_client_id": client, "oidc_redirect_url": self.redirect_url}
        return named | secret | {"oidc_rules": RULES} | more

    def enrol(self, login, *groups):
        self._accounts[login] = {"email": f"{login}@example.com", "email_verified": True, "groups": groups}
        self._accounts_file.write_text(json.dumps(self._accounts))

    def remove(self, login):
        del self._accounts[login]
        self._accounts_file.write_text(json.dumps(self._accounts))

    def token(self, login, *groups, **claims):
        """A bearer token that is signed with the provider's key. A claim that is None is left out."""
        usual = {"iss": self.url, "aud": "public", "sub": login, "exp": int(time.time()) + 600, "groups": groups}
        usual |= {"email": f"{login}@example.com", "email_verified": True}
        body = {name: value for name, value in (usual | claims).items() if value is not None}
        return jwt.encode(body, self.key, "RS256", headers={"kid": self.key_id})

    def log_in(self, url, login):
        """Do what a person does on the provider's pages, and give the URL that they are sent back to."""
        provider, back = self.url, []

        class StayAtProvider(urllib.request.HTTPRedirectHandler):
            def http_error_303(self, request, response, code, message, headers):
                if urlsplit(headers["Location"]).netloc in ("", urlsplit(provider).netloc):
                    return super().http_error_303(request, response, code, message, headers)
                back.append(headers["Location"])
                return response

        handlers = urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor(), StayAtProvider
        browser = urllib.request.build_opener(*handlers)
        for form in (None, {"prompt": "login", "login": login, "password": "any"}, {"prompt": "consent"}):
            with browser.open(url, form and urlencode(form).encode()) as page:
                url = page.url
        return back[0]


async def sign_in(api, provider, login, finish_at=None):
    """Give the answer to the last step of a sign-in, which may go to another process."""
    started = await api.using(None).post("/v1/sign-in/start")
    callback = urlsplit(provider.log_in(started["url"], login)).query
    return (
        await (finish_at or api).using(None).post("/v1/sign-in/finish", {"flow": started["flow"], "callback": callback})
    )


def service_with(provider, database_url):
    """The variables of an `api` process that uses the provider."""
    settings = {"database_url": database_url, "token": TOKEN, "secret_keys": SECRET_KEYS}
    settings |= provider.settings(oidc_rules=json.dumps(RULES))
    return {f"DUECOURSE_{name.upper()}": value for name, value in settings.items()}
