"""Masks the secrets that their form alone gives away: well-known tokens, private keys and passwords in URLs."""

import re

REDACTED = "<redacted>"

_TOKENS = (
    r"(?:hf|api_org)_[A-Za-z0-9]{30,}",  # Hugging Face
    r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}",  # GitHub and GitLab
    r"sk-(?:proj|ant|svcacct|admin|or)-[\w-]{20,}|sk-[A-Za-z0-9]{20,}",  # OpenAI and Anthropic
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}",  # Stripe
    r"xox[abeprs]-[\w-]{10,}",  # Slack
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",  # AWS
    r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}",  # Google
    r"pypi-AgE[\w-]{30,}|npm_[A-Za-z0-9]{30,}|dckr_pat_[\w-]{20,}",  # Package registries
    r"dapi[0-9a-f]{32}|nvapi-[\w-]{30,}|wandb_v1_\w{30,}",  # Databricks, NVIDIA, and Weights & Biases
    r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",  # A JSON Web Token
)
# In each pattern, the group `kept` is followed by the secret. A pattern that can fail after a long scan either starts
# only where a run of its characters starts, or has a bound, so that all of them take linear time.
_SHAPES = tuple(
    map(
        re.compile,
        (
            rf"(?P<kept>\\[nt]|(?<![\w-]))(?:{'|'.join(_TOKENS)})",
            r"(?P<kept>-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----)(?s:.+?)(?=-----END |\Z)",
            r"(?P<kept>\bBearer )(?![a-z]{1,15}[.,]?(?:\s|\Z))[\w.~+/=-]{6,}",
            r"(?P<kept>hooks\.slack\.com/(?:services|workflows|triggers)/|discord(?:app)?\.com/api/webhooks/)[\w/-]+",
            r"(?P<kept>api\.telegram\.org/bot)[\w:-]+",
            # A password in a URL. Only in the second form may it hold a slash, as many AWS keys do.
            r"""(?P<kept>://[^/\s:"\[]*:)(?!\d+[?,]\w+=)[^/\s"]+(?=@)""",
            r"""(?P<kept>://[^/\s:@"\[]+:)(?!\d+[/?,]|/)[^\s@"]{1,128}(?=@)""",
            r"""(?P<kept>https?://)[^/\s:"?,]+(?=@[^/\s:@]*(?::\d+)?(?:[/\s"'?,]|\Z))""",
            r"(?P<kept>jdbc:oracle:\w{1,8}:\w{1,128}/)[^\s@]{1,128}(?=@)",
            # A database address with no scheme, such as `me:password@host:5432`.
            r"""(?P<kept>(?<![^\s="'])\w+:)(?!//)[^\s@/"]{1,128}"""
            r"""(?=@(?:tcp\(|(?!sha\d)[a-z][\w.-]{0,253}(?::\d|/)|[\d.]{7,15}:\d))""",
        ),
    )
)


def mask_shapes(text: str) -> str:
    """Returns the text with `<redacted>` in place of each token, private key and URL password.

    >>> mask_shapes("postgres://me:hunter2@db/runs")
    'postgres://me:<redacted>@db/runs'
    """
    for shape in _SHAPES:
        text = shape.sub(rf"\g<kept>{REDACTED}", text)
    return text
