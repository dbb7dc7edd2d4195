"""No credential is written, in any of the forms in which programs print one."""

import json
from urllib.parse import quote

import pytest

from testbed.core import secrets
from testbed.core.objects import make

AWKWARD = 'hunter2/"é"\\ +\nsecond line.'
FORMS = {
    "plain": str,
    "base64": secrets.encoded,
    "base64 of a line": lambda text: secrets.encoded(text + "\n"),
    "in a path": quote,
    "in a query": lambda text: quote(text, safe=""),
    "in JSON": lambda text: json.dumps(text)[1:-1],
}


@pytest.fixture(autouse=True)
def _nothing_is_known(monkeypatch):
    monkeypatch.setattr(secrets, "_known", set())


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_known_value_is_struck_in_each_form(form):
    secrets.learn([AWKWARD])
    assert secrets.redacted(f"got <{form(AWKWARD)}>") == "got <[secret]>"


@pytest.mark.parametrize("name", ["HF_TOKEN", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD", "GITHUB_PAT", "OPENAI_API_KEY"])
def test_a_variable_whose_name_marks_it_is_struck_whether_it_is_ours_or_a_pods(monkeypatch, name):
    assert secrets.redacted(f"{name}=theirs-1 HOME=/root") == f"{name}=[secret] HOME=/root"
    monkeypatch.setenv(name, " ours-123\n")
    assert secrets.redacted("401 for ours-123.") == "401 for [secret]."


@pytest.mark.parametrize(
    "proxy", ["http://me:hunter22@proxy:3128", "http://me:p@hunter22@proxy", "me:hunter22@proxy:80"]
)
def test_a_proxys_password_is_struck(monkeypatch, proxy):
    monkeypatch.setenv("https_proxy", proxy)
    assert "hunter22" not in secrets.redacted(f'"https_proxy={proxy}"')


def test_credentials_in_any_url_are_struck():
    assert secrets.redacted("https://me:pw@example.com/a@v1") == "https://[secret]@example.com/a@v1"


def test_what_is_no_credential_stays(monkeypatch):
    for name, value in {"TOKEN_FILE": "/run/token", "SSH_AUTH_SOCK": "/run/agent", "USE_TOKEN": "true"}.items():
        monkeypatch.setenv(name, value)
    text = "TOKEN_FILE=/run/token /run/agent true MAX_TOKENS=512 --set KEY=VALUE busybox@sha256:abc me@example.com"
    assert secrets.redacted(text) == text


def test_a_secrets_values_are_known_as_written_and_decoded():
    secret = make("v1", "Secret", "a", data={"a": secrets.encoded("first\n"), "b": "!"}, stringData={"c": 123456})
    namesake = make("example.com/v1", "Secret", "a", stringData={"c": "public"})
    assert secrets.held_by([secret, namesake]) == {secrets.encoded("first\n"), "first", "!", "123456"}


def test_each_line_of_a_secret_of_several_is_struck():
    masker = secrets.Masker(["-----BEGIN KEY-----\nfirst-line\nsecond-line\n"])
    assert masker.text("app: second-line") == "app: [secret]"


def test_data_is_masked_wherever_a_kind_keeps_its_variables():
    container = {"name": "job", "image": "postgres:16", "env": [{"name": "DB_PASSWORD", "value": "hunter22"}]}
    nightly = make("batch/v1", "CronJob", "postgres", spec={"jobTemplate": {"containers": [container]}})
    copy = make("v1", "ConfigMap", "copy", data={"note": "it is hunter22", "url": "db://me:other@db/x"})
    masker = secrets.Masker(secrets.within_reach([nightly]) | {"postgres"})

    masked = json.dumps([masker.item(nightly), masker.item(copy)])

    assert "hunter22" not in masked and "other" not in masked
    assert '"name": "postgres"' in masked and "postgres:16" in masked
