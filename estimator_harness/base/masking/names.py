"""Decides from the name of a flag, a variable or a dictionary key whether its value is a secret."""

import re

_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+")
_PASSWORDS = frozenset({"password", "passwd", "passphrase", "secret", "credential", "creds", "authorization"})
# These words mean a secret only at the end of a name, or beside a word of `_ISSUERS`.
_LIKELY = frozenset({"token", "pass", "pwd", "pw", "auth", "cookie", "jwt", "bearer", "sas"})
# These words mean a secret only beside a word of `_ISSUERS`, since `sort_key` and `stop_tokens` are not secrets.
_NEUTRAL = frozenset({"key", "keys", "tokens", "pat", "cookies"})
_ISSUERS = frozenset(
    """
    access account admin anthropic api app application auth aws azure bearer bot clearml client cohere comet consumer
    csrf databricks datadog db decrypt decryption deploy discord encrypt encryption gcp gcs gemini gh git github
    gitlab google hf hmac hub huggingface jwt kaggle licence license master minio mlflow mongo mysql neptune ngc oauth
    openai pg postgres priv private proxy redis refresh roboflow sas security sendgrid sentry service session sign
    signing sigopt slack smtp ssh ssl storage stripe subscription telegram tls twilio vault wandb webhook
    """.split()  # noqa: SIM905
)
# After a secret's word, each of these shows that the value only describes the secret or says where it is kept.
_DESCRIPTIONS = frozenset(
    """
    age algorithm arn backend bits cache col column count dim dir directory enabled endpoint env envvar expiration
    expires expiry field file filename filepath files folder format header helper id ids index kind label len length
    lifetime limit location manager method mode name names path paths pattern policy prefix prob prompt provider rate
    ratio regex region required scale scheme scope scopes server shape size source store suffix timeout ttl type types
    uri url var variable version weight
    """.split()  # noqa: SIM905
)
# Before `token` or `pass`, each of these gives the word the meaning that it has in machine learning.
_MODELLING = frozenset(
    """
    added all audio backward band begin blank bos boundary bpe class cls context continuation decoder delimiter drop
    empty encoder end eod eol eop eos eot eow extra fill filler first forward go high ignore image img lang language
    last low mask masked max min multi n new newline next null num one oov pad padding per placeholder prefix prompt
    query question second sentinel sep separator silence single sos source space special split src start stop sub
    suffix target task text tgt two unk unknown video word
    """.split()  # noqa: SIM905
)
_RUN_TOGETHER = re.compile(
    r"(password|passwd|passphrase|secret(?!ion|ar|ed|ory)|credential)s?|(tokens?|keys?|pwd|pass)$"
)
_ACCESS_KEY_ID = re.compile(r"\b(access key|secret) id$")
_REQUEST_SIGNATURE = re.compile(r"\b(amz|goog|oss|oauth|access) signature$")


def is_secret_name(name: str) -> bool:
    """Returns whether the name clearly stands for a secret, in any spelling and whatever the value is.

    >>> [is_secret_name(name) for name in ("dbPassword", "storage-account-key", "HF_TOKEN", "secretkey")]
    [True, True, True, True]
    >>> [is_secret_name(name) for name in ("password_file", "token_type", "sort_key", "eos_token", "token")]
    [False, False, False, False, False]
    """
    words = _words(name)
    if "num" in words or words[:1] in (["n"], ["max"], ["min"]):
        return False
    if _ACCESS_KEY_ID.search(phrase := " ".join(words)) or _REQUEST_SIGNATURE.search(phrase):
        return True
    for before, word, after in zip(["", *words], words, [*words[1:], ""], strict=False):
        is_issued = before in _ISSUERS or (after in _ISSUERS and word == "token" and before not in _MODELLING)
        if word in _PASSWORDS or (is_issued and (word in _LIKELY or word in _NEUTRAL)):
            return _DESCRIPTIONS.isdisjoint(words[words.index(word) + 1 :])
    return False


def is_likely_secret_name(name: str) -> bool:
    """Returns whether text with this name is probably a secret, although a small number with it is not.

    >>> [is_likely_secret_name(name) for name in ("token", "my_token", "auth", "eos_token", "low_pass", "bypass")]
    [True, True, True, False, False, False]
    """
    words = _words(name)
    while words and words[-1] in ("value", "string", "str", "prod", "dev", "test", "staging"):
        words.pop()
    before, last = ["", "", *words][-2:]
    return last in _LIKELY and before not in _MODELLING


def _words(name: str) -> list[str]:
    """Splits a name into lower-case words, at punctuation, digits and capitals, and within a word like `apikey`."""
    parts = (part for word in _WORD.findall(name) for part in _split(word.lower()))
    return [part for part in parts if part]


def _split(word: str) -> list[str | None]:
    if word.endswith("pass") and word.removesuffix("pass") not in _ISSUERS:  # Such as bypass and compass.
        return [word]
    return list(_RUN_TOGETHER.split(word))
