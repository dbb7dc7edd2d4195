"""Which of a command's builds stay in the engine."""

from types import SimpleNamespace

from testbed.core.images import Build, placeholder
from testbed.images import engine_images
from testbed.images.builder import Builder


def test_an_old_build_goes_with_the_digest_tag_that_ko_gave_it(tmp_path, monkeypatch):
    app, last = "ko.local/app", engine_images.KEPT_BUILDS
    listed = {f"{app}:draft": "0"}
    for age in range(1, last + 1):
        listed |= {f"{app}:id-{age}": str(age), f"{app}:{age:064x}": str(age)}
    listed |= {f"{app}:mine": str(last), f"ko.local/other:{last:064x}": str(last)}
    monkeypatch.setattr(engine_images, "tags", lambda engine, label: listed)
    monkeypatch.setattr(Builder, "_by_command", lambda self, build: f"{app}:draft")
    calls = []
    engine = SimpleNamespace(run=lambda *words, **options: calls.append(words))
    Builder(engine, "me", tmp_path).build(Build("app", f"{app}:{placeholder('app')}", "", "", command=["ko"]))
    assert calls[-1] == ("rmi", f"{app}:draft", f"{app}:id-{last}", f"{app}:{last:064x}")
