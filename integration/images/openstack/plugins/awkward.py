"""A Heat resource whose delete a test can hold up or make fail."""

import os

from heat.engine import properties, resource


class Awkward(resource.Resource):
    properties_schema = {
        # The delete stays in progress while /run/held has a file of this name.
        "held_by": properties.Schema(properties.Schema.STRING),
        # So many deletes fail before one succeeds.
        "failures": properties.Schema(properties.Schema.INTEGER, default=0),
    }

    def handle_create(self):
        self.resource_id_set(self.uuid)

    def handle_delete(self):
        failed = int(self.data().get("failed", 0))
        if failed < self.properties["failures"]:
            self.data_set("failed", str(failed + 1))
            raise RuntimeError("the volume is still attached")

    def check_delete_complete(self, _):
        name = self.properties["held_by"]
        return not (name and os.path.exists(os.path.join("/run/held", name)))


def resource_mapping():
    return {"Test::Awkward": Awkward}
