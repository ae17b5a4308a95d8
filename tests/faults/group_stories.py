"""What a user does around the roll of a node group."""

from pulumi_keelson.operations.node_roll import NodeRoll
from tests.agent.fakes import merge_patched
from tests.faults.stories import Story
from tests.operations import updates

WEB = "nodes-web"


class WorkersRoll(Story):
    """The roll of a node group."""

    def prepare(self):
        world, after = self.world, self.operation.after["nodeGroups"]["web"]
        updates.up(world, self.operation.before)
        self.first_groups, self.first_size = {WEB}, len(world.of(WEB))
        world.may_pause = {"main", "api"}  # it has one master
        world.fewest_workers = min(self.first_size, after["maxSize"]) - after["maxUnavailable"]
        world.most_workers = max(self.first_size + after["maxSurge"], 1)

    def changed_again(self, config):
        change = {"kubelet": {"kubeAPIBurst": 200}} if "updates" in config else {"generation": 2}
        return merge_patched(config, {"nodeGroups": {"web": change}})

    @property
    def is_broken(self):
        return updates.is_broken(self.config, self.config["nodeGroups"]["web"])

    def work(self):
        if self.chapter.stage == "calm":
            self.planned = updates.roll_control_plane(self.world, self.config)
            return True
        if self.roll is None:
            self.planned = updates.provision(self.world, self.config)
            rolls = NodeRoll(self.monitor(self.planned))
            rolls._refuse_before_the_control_plane = list  # its roll has stories of its own
            rolls.begin()
            self.roll = rolls.group_roll(WEB)
        elif self.run_round():
            self.roll.close()
            return True
        return False

    def check_goal(self):
        super().check_goal()
        if "notes lost" not in self.world.troubles:
            size = min(self.first_size, self.config["nodeGroups"]["web"]["maxSize"])
            assert len(self.world.of(WEB)) == size, "its size has changed"

    def mend(self, names_hung_machines):
        self.world.fewest_workers, self.world.most_workers = 0, float("inf")
        super().mend(names_hung_machines)
