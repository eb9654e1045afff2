"""The text that a written file carries, so that reading it back needs no options."""

import json

from conformer_spec.spec import Spec

# Version 2 adds three fields to a stage. Their defaults are what version 1 computed.
FORMAT_VERSION = 2
# The key under which each file format keeps the stamp.
STAMP_KEY = "layerparity"


def stamp(spec: Spec) -> str:
    return json.dumps({"format_version": FORMAT_VERSION, "spec": spec.to_dict()})


def read_stamp(text: str) -> Spec:
    try:
        fields = json.loads(text)
        if fields["format_version"] > FORMAT_VERSION:
            raise ValueError(
                f"the file has format version {fields['format_version']} and this release reads "
                f"up to {FORMAT_VERSION}; upgrade layerparity"
            )
        return Spec.from_dict(fields["spec"])
    except (json.JSONDecodeError, KeyError, TypeError) as error:
        raise ValueError(f"the spec in the file is damaged ({error}); convert it again") from error
