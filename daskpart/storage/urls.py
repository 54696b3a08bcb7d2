"""What a URL may hold. Paths go into messages, manifests and tasks, so one with a secret in it is refused."""

import re

from daskpart.errors import InputError

# A colon after the scheme that does not start a port. A secret may hold slashes, so the `@` is not looked for.
_PASSWORD = re.compile(r"://(?!arn:|\[)[^/:]*:(?!\d+(/[^@]*)?$)|s3a?://[^/]*@", re.IGNORECASE)
_SIGNED = re.compile(r"[?&][\w.-]*(sig|credential|token|secret|password|key)[\w.-]*=", re.IGNORECASE)


def is_remote(path: str) -> bool:
    return "://" in path


def refuse_credentials(url: str) -> None:
    if _PASSWORD.search(url) or _SIGNED.search(url):
        raise InputError(
            "A URL holds credentials, which would end up in logs. Take them out of it, and set them in the "
            "environment: AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY for S3."
        )
