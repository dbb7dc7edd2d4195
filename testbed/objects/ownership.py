"""The one rule: an object is ours if it carries the environment's ID, or if it has owners and all of them are ours."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from testbed.core import labels
from testbed.core.data import Data, dig
from testbed.core.errors import ApiError

if TYPE_CHECKING:
    from testbed.clients.kube import Kube


class Ownership:
    """It remembers each UID that it has found to be ours, so an heir is still known when its owner has gone."""

    def __init__(self, kube: "Kube", environment_id: str, made: Iterable[str]) -> None:
        """`made` are the UIDs of what we created. Those stay ours if somebody's edit drops the label."""
        self._kube, self.id, self._ours = kube, environment_id, set(made)
        self._seen: dict[str, Data] = {}

    def learn(self, listed: Iterable[Data]) -> None:
        """It saves asking for each owner."""
        self._seen.update((item["metadata"]["uid"], item) for item in listed)

    def _owner(self, reference: Data, namespace: str) -> Data:
        if reference["uid"] not in self._seen:
            try:
                found = self._kube.get(reference["apiVersion"], reference["kind"], reference["name"], namespace)
            except ApiError as error:
                if error.code != 403:  # we may read all that we have made
                    raise
                found = {}
            self._seen[reference["uid"]] = found if dig(found, "metadata.uid") == reference["uid"] else {}
        return self._seen[reference["uid"]]

    def _is_heir(self, live: Data, heirs: tuple[str, ...]) -> bool:
        def is_ours(reference: Data) -> bool:
            if reference["uid"] in self._ours or reference["uid"] in heirs:  # owners may form a circle
                return reference["uid"] in self._ours
            owner = self._owner(reference, dig(live, "metadata.namespace", ""))
            return bool(owner) and self.is_ours(owner, heirs)

        references = dig(live, "metadata.ownerReferences", [])
        return bool(references) and all(map(is_ours, references))

    def is_ours(self, live: Data, heirs: tuple[str, ...] = ()) -> bool:
        uid = live["metadata"]["uid"]
        if uid in self._ours or labels.carries(live, self.id) or self._is_heir(live, (*heirs, uid)):
            self._ours.add(uid)
        return uid in self._ours

    def assume(self, live: Data) -> None:
        """Counts it as ours, for a look that must change nothing."""
        self._ours.add(live["metadata"]["uid"])

    def claim(self, live: Data) -> None:
        """Gives the ID to the very object that was read, which a tool or a controller has made for us."""
        marks = labels.of(live, self.id)
        marks["annotations"] |= {labels.LEFT: None} if labels.annotation(live, labels.LEFT) else {}
        self._kube.amend(live, marks)
        self.assume(live)
