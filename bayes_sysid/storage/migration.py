"""Manifests of earlier format versions, brought up to the present one."""

from typing import Any


def migrated(manifest: dict[str, Any], version: int) -> dict[str, Any]:
    for step in (_from_version_1,)[version - 1 :]:
        step(manifest)
    return manifest


def _from_version_1(manifest: dict[str, Any]) -> None:
    """It kept only the model's description, and notes as plain text."""
    account = manifest["account"]["Account"]
    manifest["model"] = account.pop("model")
    for owner in (account, *(record["Data"] for record in manifest["data"])):
        texts = owner["notes"]["tuple"] if isinstance(owner["notes"], dict) else owner["notes"]
        texts[:] = [{"Note": {"kind": "", "text": text, "remedy": ""}} for text in texts]
