"""Masking of secrets. Every secret here is made up, and no URL is opened."""

import json
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from estimator_harness import Flags, UsageError, flag
from estimator_harness.base.masking.text import mask_message, mask_secrets
from estimator_harness.options.flag_set import FlagSet
from estimator_harness.options.secrets import REDACTED, redact, redact_words

SECRET = "S3cr3tValue"
SECRET_NAMES = """
    password db_password passwd passphrase pgpassword pwd db_pwd db_pass dbpass pass secret client_secret secretkey
    secret_key api_secret aws_secret_access_key aws_access_key_id credentials creds authorization proxy_authorization
    auth basic_auth cookie session_cookie jwt bearer token my_token hf_token hub_token access_token accesstoken
    refresh_token bot_token sas_token token_value token_github api_token_2 api_token_staging api_tokens use_auth_token
    api_key apikey api_keys x_api_key wandb_key openai_api_key private_key ssh_key license_key storage_account_key
    account_key encryption_key signing_key subscription_key shared_access_key github_pat password_hash s3_secret
""".split()  # noqa: SIM905
PLAIN_NAMES = """
    token_type tokens_file token_file token_path tokenizer tokenizer_name tokens max_tokens token_pattern token_ids
    token_dropout token_level token_embedding subtoken eos_token pad_token unk_token mask_token decoder_start_token
    special_tokens stop_tokens pad_token_id password_file password_env secret_name secrets_dir credentials_path
    api_key_file api_key_env_var api_key_name ssh_key_path access_token_url auth_type auth_method author key sort_key
    label_key feature_keys cache_key public_key signature_def_key signature serving_signature keypoints monkey
    low_pass low_pass_filter forward_pass bypass num_passes secretion secretary file_pat session_config hub_module
    num_auth_tokens
""".split()  # noqa: SIM905


def spellings(name):
    first, *rest = name.split("_")
    camel = first + "".join(map(str.capitalize, rest))
    return [name, name.upper(), name.replace("_", "-"), name.replace("_", "."), camel, f"model.{name}"]


@pytest.mark.parametrize(("names", "shown"), [(SECRET_NAMES, REDACTED), (PLAIN_NAMES, SECRET)], ids=["secret", "plain"])
def test_the_name_decides_in_every_spelling_and_place(names, shown):
    for name in (spelling for each in names for spelling in spellings(each)):
        assert redact({name: SECRET}) == {name: shown}
        for words in ([f"--{name}=@", "--lr=1"], [f"--{name}", "@", "--lr", "1"], [f"--hparams=a=1,{name}=@,b=2"]):
            given = [word.replace("@", SECRET) for word in words]
            assert redact_words(given, {}) == [word.replace("@", shown) for word in words]


# The secret stands between « and ».
WITH_SECRETS = r"""
lr=1,api_key=«X1»
api_key=«X1»,lr=1
lr=1, password=«a b;c&d», depth=3
lr=1,password=«a,b»,layers=[1,2]
lr=1,api_keys=«[a,b]»,depth=3
lr:1,api_key:«X1»,depth:3
password=«1234»
{"password": "«a\"b, c»", "lr": 1}
{"db":{"user":"me","password":"«X1\\»"},"lr":1}
{"password": «1234», "lr": 1}
{"lr": 1, "pin": 2, "password": «1234»}
{"credentials": «{"user": "me", "code": "a}b"}», "lr": 1}
{'api_key': '«it\'s»', 'token_type': 'bpe'}
{'api_key': b'«X1»'}
"{\"password\": \"«a\\\"b»\", \"lr\": 1}"
{"inner": "{\"deep\": \"{\\\"secret\\\": \\\"«X1»\\\"}\"}"}
{"dsn": "host=h password=«X1»", "lr": 1}
{"yaml": "user: me\napi_key: «X1»"}
dict(lr=1, token="«X1»")
Client(token=«X1»)
os.environ["HF_TOKEN"] = "«X1»"
password: «my pass phrase»
{user: me, password: «X1», lr: 1}
password: '«it''s mine»'
password = «two words»
dbname=x user=me password=«a,b=c;d» host=h
password=«X1» host=h
host=h password='«a b\'c»' port=1
Driver={ODBC Driver 18};Uid=me;Pwd=«{a;b}}c}»;Encrypt=yes
Server=h;User Id=me;Password=«a b,c»;Initial Catalog=x
Password=«X1»;Initial Catalog=x
jdbc:postgresql://h/db?user=me&password=«X1»&ssl=true
jdbc:sqlserver://h:1433;user=me;password=«X1»;encrypt=true
jdbc:oracle:thin:scott/«X1»@h:1521/db
mssql+pyodbc:///?odbc_connect=UID%3Dme%3BPWD%3D«X1»%3BServer%3Dh
DefaultEndpointsProtocol=https;AccountName=a;AccountKey=«ab/c+d==»;EndpointSuffix=x
Endpoint=sb://h/;SharedAccessKeyName=root;SharedAccessKey=«X1=»
BlobEndpoint=https://h/;SharedAccessSignature=«sv=1&sig=X1»
postgres://me:«p@ss:w#rd»@h:5432/db
redis://:«X1»@h
smtp://me@lab.invalid:«X1»@h
s3://id:«ab/cd+ef»@bucket/key
https://«X1»@h.invalid/repo.git
me:«X1»@tcp(h:3306)/db
me:«X1»@h/db
https://h.invalid/d?sv=2022&sig=«a%2Bb%3D»&sp=r
sv=2022&amp;sig=«X1»&amp;sp=r
https://h.invalid/d?X-Amz-Credential=«A%2F1»&X-Amz-Expires=60&X-Amz-Security-Token=«X1»&X-Amz-Signature=«0af»
https://h.invalid/d?AWSAccessKeyId=«A1»&Expires=1&Signature=«X1»
https://h.invalid/d?X-Goog-Signature=«0af»#part
https://h.invalid/d?key=«X1»&access_token=«X2»
Authorization: Bearer «X1»
Authorization: Basic «bWU6eA==»,Accept: text/plain
curl -H "Authorization: token «X1»" -H 'X-Api-Key: «X2»' h.invalid
{"headers": {"Authorization": "Bearer «X1»"}}
Cookie: «a=1; b=2»
Bearer «abc.DEF-123»
--lr 1 --password «X1» --api-key=«X2» --token_type bpe
["--password", "«X1»", "--lr", "1"]
https://hooks.slack.com/services/«T0/B0/X1»
""".strip().splitlines()
WITH_SECRETS += [
    "db:\n  user: me\n  password: «a, b: c»\nlr: 1",
    "db:\n  password: «|\n    X1\n    X2»\n  user: me",
    "api_keys:«\n- X1\n- X2»\nlr: 1",
    "-----BEGIN RSA PRIVATE KEY-----«\nabc\n»-----END RSA PRIVATE KEY-----",
    *(f"see «{start}{'A1b2' * 9}» here" for start in ("hf_", "ghp_", "glpat-", "sk-", "sk-ant-", "xoxb-", "AIza")),
    f"«AKIA{'A1' * 8}»",
    f"«eyJ{'a' * 12}.{'b' * 12}.{'c' * 12}»",
]
WITHOUT_SECRETS = r"""
lr=1,max_tokens=512,token_type=bpe,eos_token=</s>,sort_key=length,password_file=/run/pw
{"password": null, "api_key": "", "use_auth_token": true, "key": "image", "signature": "serving_default"}
token=[CLS],pass=2,sig=0.5
pass:1,fail:2
https://h.invalid:8080/a@b?sort_key=x&page=2
https://h.invalid?mail=me@lab.invalid
{"url": "http://h:80", "mail": "me@lab.invalid"}
ssh://git@h.invalid/repo.git
abfss://container@account.invalid/data
image:1.0@sha256:0123
tfrecord:train@1024
/data/secrets:/data/more
C:\data\tokens.txt
sk-learn-baseline-with-a-long-name
hf_bert_base_uncased_with_a_very_long_name
d41d8cd98f00b204e9800998ecf8427ed41d8cd9
Bearer tokens are not used, and --api_key is optional.
""".strip().splitlines()


def test_only_the_secret_part_of_a_value_is_masked():
    for marked in WITH_SECRETS + WITHOUT_SECRETS:
        parts = marked.replace("»", "«").split("«")
        text, expected = "".join(parts), REDACTED.join(parts[::2])
        assert mask_secrets(text) == expected
        assert mask_secrets(expected) == expected
        assert redact({"note": text, "notes": [text]}) == {"note": expected, "notes": [expected]}
        assert redact_words([f"--note={text}"], {}) == [f"--note={expected}"]


def test_lists_and_dictionaries_are_masked_at_any_depth():
    values = {"jobs": [{"env": {"API_KEY": SECRET, "lr": 1}}], "path": Path(f"a?sig={SECRET}"), "tokens": ["a"]}
    expected = {"jobs": [{"env": {"API_KEY": REDACTED, "lr": 1}}], "path": f"a?sig={REDACTED}", "tokens": ["a"]}
    assert redact(values) == expected


def nested(leaves):
    names = st.sampled_from(PLAIN_NAMES)
    return st.recursive(leaves, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner, max_size=2))


@given(
    name=st.sampled_from(SECRET_NAMES),
    secret=st.text("aZ9 ,;&=:'\"\\/{}[]()#é\n", max_size=8).map(lambda middle: f"QQ{middle}QQ"),
    others=nested(st.integers() | st.sampled_from(["relu", "a b", "</s>", None])),
    write=st.sampled_from([json.dumps, repr, lambda value: json.dumps(json.dumps(value))]),
)
def test_any_secret_in_json_or_a_python_literal_is_masked_and_nothing_else(name, secret, others, write):
    masked = mask_secrets(write({"before": others, "inner": [{name: secret}], "after": others}))
    expected = write({"before": others, "inner": [{name: REDACTED}], "after": others})
    assert masked.replace("'", '"') == expected.replace("'", '"')


def test_long_values_take_linear_time():
    pieces = ["a", "A", " ", "\\", '"', "a.", "://a:", "https://a@", "eyJ-", "token=", "pwd=[", "pwd='\\", "\n", "%3D"]
    for piece in [*pieces, "pwd=1,", "pwd:\n", "a:", "@", ",", "a=a:"]:
        started = time.process_time()
        for start in ("", "password="):
            mask_secrets(start + piece * (30_000 // len(piece)))
        assert time.process_time() - started < 1.5, piece


class Access(Flags):
    pin: int = flag(0, secret=True)
    api_key: str = flag("")
    secret_sauce: str = flag("", secret=False)
    depth: int = flag(0)


def test_a_declaration_overrides_the_name():
    values = {"pin": 7, "secret_sauce": "token=chili"}
    assert redact(values, FlagSet([Access]).specs) == {**values, "pin": REDACTED}


@pytest.mark.parametrize(
    "line", ["--pin=@", "--api_key a @", "--api_key=@ b", "api_key=@", "--depth=sql://me:@@h", "--depth=1 pwd=@"]
)
def test_a_usage_error_does_not_repeat_a_secret(line):
    with pytest.raises(UsageError) as error:
        FlagSet([Access]).parse(line.replace("@", SECRET, 1).split())
    assert SECRET not in str(error.value)


@pytest.mark.parametrize(
    "message",
    [
        "--api_key needs a value. Write --api_key=VALUE.",
        "Run it with --password= --seed=1.",
        "/data/secret: the class pass: it has no images.",
        "To continue: train '--hparams=lr=1,api_key=<redacted>' --api_key '<redacted>' --seed=1",
    ],
)
def test_a_message_without_a_secret_stays_whole(message):
    assert mask_message(message) == message


def test_a_secret_that_starts_with_a_dash_is_masked_and_an_operand_is_kept():
    words = ["--password", f"-{SECRET}", f"--token={SECRET}", "data.txt"]
    assert redact_words(words, {}) == ["--password", REDACTED, f"--token={REDACTED}", "data.txt"]
