"""The endpoint and the credentials of a bucket, from where DALI and boto3 take them."""

from __future__ import annotations

import hashlib
import os
import re
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from .faults import Refusal
from .plain import PlainClient, is_proxied
from .wire import Permit


class Service(Protocol):
    #: For messages.
    server: str

    def credentials(self) -> object:
        """Quick, unless they are due to be renewed. While they are equal, a store can be kept."""

    def store(self, client: dict[str, Any], retry: dict[str, Any]) -> Any:
        """An obstore store, with these options."""

    def plain(self, client: dict[str, Any]) -> PlainClient | None:
        """None if only obstore has the credentials."""

    def permit(self, patience: float) -> Permit | None:
        """None if the library should make no requests of its own."""

    def trust(self) -> dict[str, Any]:
        """The client's options for TLS."""

    def find_region(self) -> bool:
        """Whether the bucket's region has proved to be another, which later stores will use."""


def _is_on(*names: str) -> bool:
    return any(os.environ.get(name, "").lower() in ("1", "true", "yes", "on") for name in names)


def _first_of(*names: str) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)


def _without_login(endpoint: str) -> str:
    return re.sub(r"//.*@", "//", endpoint)


def _bundle(configured: str | None = None) -> str | None:
    return configured or _first_of("REQUESTS_CA_BUNDLE")


def _authorities(bundle: str | None) -> dict[str, Any]:
    if not bundle:
        return {}
    try:
        # Comments between the certificates need not be ASCII.
        return {"root_certificate": Path(bundle).read_text("ascii", errors="ignore")}
    except OSError as error:
        raise Refusal(f"the CA bundle {bundle} cannot be read: {error.strerror}") from None


class S3:
    advice = "try them with `aws s3 ls`"

    def __init__(self, bucket: str) -> None:
        import botocore.exceptions
        import botocore.session

        self._bucket = bucket
        self._session = botocore.session.Session()
        try:
            is_public = _is_on("AWS_SKIP_SIGNATURE", "AWS_NO_SIGN_REQUEST")
            self._credentials = None if is_public else self._session.get_credentials()
            self._connect(os.environ.get("AWS_REGION"))
        except (
            botocore.exceptions.ProfileNotFound,
            botocore.exceptions.PartialCredentialsError,
            botocore.exceptions.ConfigParseError,
        ) as error:
            raise Refusal(str(error)) from None
        except ValueError as error:
            if not str(error).startswith("Invalid endpoint"):
                raise
            raise Refusal("the endpoint must be a URL, such as http://host:9000") from None

    def _connect(self, region: str | None) -> None:
        import botocore.config

        settings = botocore.config.Config(
            signature_version=None if self._credentials else botocore.UNSIGNED,
            retries={"max_attempts": 2},
            connect_timeout=5,
            read_timeout=5,
        )
        self._client = self._session.create_client(
            "s3",
            region_name=region or self._session.get_config_variable("region") or "us-east-1",
            config=settings,
            verify=False if _is_on("DALI_S3_NO_VERIFY_SSL") else None,
        )
        meta = self._client.meta
        self._region = "us-east-1" if meta.region_name == "aws-global" else meta.region_name
        self._is_virtual = (meta.config.s3 or {}).get("addressing_style") == "virtual"
        self._endpoint = meta.endpoint_url.rstrip("/")
        if self._is_virtual:
            self._endpoint = self._endpoint.replace("//", f"//{self._bucket}.", 1)
        self._url = _without_login(self._endpoint) + f"/{self._bucket}" * (not self._is_virtual)
        self.server = _without_login(meta.endpoint_url)
        self.server += "" if self._credentials else ", asked with no credentials"

    def credentials(self) -> Any:
        return self._credentials and self._credentials.get_frozen_credentials()

    def store(self, client: dict[str, Any], retry: dict[str, Any]) -> Any:
        from obstore.store import S3Store

        config: Any = {
            "endpoint": self._endpoint,
            "virtual_hosted_style_request": self._is_virtual,
            "region": self._region,
        }
        if keys := self.credentials():
            config |= {"access_key_id": keys.access_key, "secret_access_key": keys.secret_key}
            config |= {"session_token": keys.token} if keys.token else {}
        else:  # As in DALI, a bucket is taken for public when there are none.
            config["skip_signature"] = True
        # obstore would add its own reading of these, such as a token to a profile's keys.
        hidden = {name: os.environ.pop(name) for name in list(os.environ) if _is_resolved(name)}
        try:
            options: Any = {"client_options": client, "retry_config": retry}
            return S3Store(self._bucket, config=config, **options)
        finally:
            os.environ.update(hidden)

    def plain(self, client: dict[str, Any]) -> PlainClient:
        from botocore.auth import S3SigV4Auth
        from botocore.awsrequest import AWSRequest

        keys, region, own = self.credentials(), self._region, _payer()

        def sign(method: str, url: str, headers: dict[str, str]) -> dict[str, str]:
            request = AWSRequest(method, url, headers | own)
            if keys:
                S3SigV4Auth(keys, "s3", region).add_auth(request)
            return dict(request.headers)

        return PlainClient(self._url, sign, client)

    def permit(self, patience: float) -> Permit | None:
        from botocore.httpsession import get_cert_path

        if is_proxied(self._url) or _is_on("DALI_S3_NO_VERIFY_SSL"):
            return None
        bundle = _bundle(self._session.get_config_variable("ca_bundle"))
        authorities = bundle or ssl.get_default_verify_paths().cafile or get_cert_path(True)
        headers, signing = _payer(), ("", "", "")
        if keys := self.credentials():
            signing = f"aws:amz:{self._region}:s3", keys.access_key, keys.secret_key
            headers["x-amz-content-sha256"] = hashlib.sha256().hexdigest()
            headers |= {"x-amz-security-token": keys.token} if keys.token else {}
        lines = [f"{name}: {value}" for name, value in headers.items()]
        return Permit(patience, f"{self._url}/", os.path.abspath(authorities), *signing, lines)

    def trust(self) -> dict[str, Any]:
        authorities = _authorities(_bundle(self._session.get_config_variable("ca_bundle")))
        return {**authorities, "allow_invalid_certificates": _is_on("DALI_S3_NO_VERIFY_SSL")}

    def find_region(self) -> bool:
        import botocore.exceptions

        regions = []

        def note(response_dict: Any, **_: Any) -> None:
            regions.append((response_dict or {}).get("headers", {}).get("x-amz-bucket-region"))

        # Even a refusal names it.
        self._client.meta.events.register("response-received.s3.HeadBucket", note)
        with suppress(botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
            self._client.head_bucket(Bucket=self._bucket)
        region = next(filter(None, regions), None)
        if region in (None, self._client.meta.region_name):
            return False
        self._connect(region)
        return True


def _payer() -> dict[str, str]:
    pays = _is_on("AWS_REQUEST_PAYER") or os.environ.get("AWS_REQUEST_PAYER") == "requester"
    return {"x-amz-request-payer": "requester"} if pays else {}


def _is_resolved(name: str) -> bool:
    return name.startswith("AWS_") and not name.startswith("AWS_REQUEST")


class Gcs:
    """obstore finds Google's application default credentials by itself, and renews them."""

    advice = "a file of credentials must be a service account's key, or a user's from gcloud"

    def __init__(self, bucket: str) -> None:
        self._bucket = bucket
        given = _first_of("DALI_GCS_ENDPOINT_URL", "STORAGE_EMULATOR_HOST", "GOOGLE_BASE_URL")
        self._endpoint = given and (given if "://" in given else f"http://{given}").rstrip("/")
        self.server = _without_login(self._endpoint or "Google Cloud Storage")

    def credentials(self) -> None:
        return None

    def store(self, client: dict[str, Any], retry: dict[str, Any]) -> Any:
        from obstore.store import GCSStore

        options: Any = {"client_options": client, "retry_config": retry}
        if self._endpoint:
            options["base_url"] = self._endpoint
        if _is_on("DALI_GCS_ANONYMOUS"):
            options["skip_signature"] = True
        return GCSStore(self._bucket, **options)

    def plain(self, client: dict[str, Any]) -> PlainClient | None:
        """Credentials that obstore finds are good only at Google, whose listings can be trusted."""
        is_public = _is_on("DALI_GCS_ANONYMOUS", "GOOGLE_SKIP_SIGNATURE")
        if not (is_public or (token := _first_of("GOOGLE_BEARER_TOKEN"))):
            return None
        own = {} if is_public else {"Authorization": f"Bearer {token}"}
        endpoint = _without_login(self._endpoint or "https://storage.googleapis.com")
        return PlainClient(f"{endpoint}/{self._bucket}", lambda _, __, given: given | own, client)

    def permit(self, patience: float) -> None:
        return None

    def trust(self) -> dict[str, Any]:
        return _authorities(_bundle())

    def find_region(self) -> bool:
        return False


SERVICES: dict[str, type[S3 | Gcs]] = {"s3": S3, "gs": Gcs}
