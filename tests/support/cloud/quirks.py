"""Ways in which other servers answer. Each takes a request, and `ask`, which gives S3's answer."""

import gzip
import re

from support.cloud.access import error

_TOKEN = rb"<NextContinuationToken>.*?</NextContinuationToken>"
_CURSORS = ("continuation-token", "start-after", "marker")


def _paged(ask, query, less=(), token=None):
    """Five keys at a time. It ignores the arguments in `less`, and gives `token` for its own."""
    answer = ask({name: query[name] for name in query if name not in less} | {"max-keys": "5"}, {})
    return answer if token is None else answer._replace(body=re.sub(_TOKEN, token, answer.body))


def markers_only(ask, query, headers):
    return _paged(ask, query, ("list-type", "start-after", "continuation-token"))


def refuses_version_2(ask, query, headers):
    return error(501, "NotImplemented", "") if "list-type" in query else _paged(ask, query)


def start_after_only(ask, query, headers):
    return _paged(ask, query | {"list-type": "2"}, ("marker",), token=b"")


def ignores_tokens(ask, query, headers):
    return _paged(ask, query, ("continuation-token",))


def stops_giving_tokens(ask, query, headers):
    return _paged(ask, query, token=b"" if "continuation-token" in query else None)


def repeats_its_first_page(ask, query, headers):
    return _paged(ask, query | {"list-type": "2"}, _CURSORS)


def refuses_to_go_on(ask, query, headers):
    return _paged(ask, query) if query.keys().isdisjoint(_CURSORS) else error(400, "Invalid", "")


def repeats_an_empty_page(ask, query, headers):
    answer = repeats_its_first_page(ask, query, headers)
    found = rb"(?s)<(Contents|CommonPrefixes)>.*</(Contents|CommonPrefixes)>"
    return answer._replace(body=re.sub(found, b"", answer.body))


def _with(answer, **headers):
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return answer._replace(headers=answer.headers | named)


def ignores_ranges(ask, query, headers):
    return ask(query, {})


def gives_parts_of_ranges(ask, query, headers):
    first, last = map(int, re.findall(r"\d+", headers["range"]))
    return ask(query, {"range": f"bytes={first}-{min(last, first + 19_999)}"})


def accented_name(ask, query, headers):
    name = "inline; filename=café.npy".encode().decode("latin-1")
    return _with(ask(query, headers), content_disposition=name)


def accented_metadata(ask, query, headers):
    return _with(ask(query, headers), x_amz_meta_author="Zoë", x_goog_meta_author="Zoë")


def inflates(ask, query, headers):
    return _with(ask(query, {}), x_goog_stored_content_encoding="gzip")


def deflates(ask, query, headers):
    answer = _with(ask(query, {}), content_encoding="gzip")
    return answer._replace(body=gzip.compress(answer.body))


def halves_bodies(ask, query, headers):
    answer = ask(query, headers)
    return answer._replace(body=answer.body[: len(answer.body) // 2])


def shifts_ranges(ask, query, headers):
    first, last = map(int, re.findall(r"\d+", headers["range"]))
    return ask(query, {"range": f"bytes={first + 1}-{last + 1}"})


def weakens_tags(ask, query, headers):
    answer = ask(query, headers)
    return _with(answer, etag=f"W/{answer.headers['etag']}")
