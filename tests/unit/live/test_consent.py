"""What is the user's in their own cluster is lost only on their word."""

import pytest

from testbed.core.errors import Refusal
from testbed.core.objects import make
from testbed.lifecycle import consent
from testbed.state import instance
from tests.unit.live.world import config, deployment


@pytest.fixture(autouse=True)
def _up(world):
    world.up(web=[config(), deployment()])
    world.take_baseline()


def test_a_cluster_with_only_what_up_made_is_replaced_without_a_question(world, api):
    consent.require(world.cluster, ["scheduler"])
    api.create(config("notes"))
    with pytest.raises(Refusal, match=r"That loses ConfigMap default/notes\.\n.*--replace"):
        consent.require(world.cluster, ["scheduler"])


def test_a_volume_claim_holds_the_users_data_whoever_declared_it(world):
    world.up(web=[config(), deployment(), make("v1", "PersistentVolumeClaim", "data", "default")])
    with pytest.raises(Refusal, match="PersistentVolumeClaim default/data"):
        consent.require(world.cluster, ["scheduler"])


def test_a_cluster_that_does_not_answer_may_hold_anything(world, api):
    api.is_down = True
    with pytest.raises(Refusal, match="what it holds is not known"):
        consent.require(world.cluster, ["scheduler"])


def test_another_projects_stack_of_the_same_name_is_refused_but_a_moved_one_is_not(world, tmp_path):
    shop, blog = tmp_path / "shop", tmp_path / "blog"
    for folder in (shop, blog):
        folder.mkdir()
        (folder / "Pulumi.dev.yaml").touch()
    with world.environment.changing() as record:
        record.project = str(shop)

    with pytest.raises(Refusal, match=f"another project, whose stacks are in {shop}.*--name"):
        instance.refuse_if_another_projects("dev", str(blog), ["web"])
    (shop / "Pulumi.dev.yaml").unlink()
    instance.refuse_if_another_projects("dev", str(blog), ["web"])
    with pytest.raises(Refusal, match="another project"):
        instance.refuse_if_another_projects("dev", str(blog), ["posts"])
