"""Models as confined code may see them: an address can hold a password, or a key in its query."""

import re
from typing import Any

_PRIVATE_PARTS_OF_URL = re.compile(r"(?<=//)[^/]*@|\?.*")


def shown_model(model: Any) -> Any:
    """Return a model, or None, without the private parts of its address."""
    return model and model | {"baseUrl": _PRIVATE_PARTS_OF_URL.sub("", model["baseUrl"])}
