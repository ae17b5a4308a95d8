"""Each rule of safety, the edit that removes it, and the operation and faults with which that must show."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Guard:
    module: str
    rule: str  # text that occurs once in the module, whatever its spacing
    without: str
    operation: str
    faults: str = ""  # the ends of faults' names, with commas between. Others are left out, to save time
    given: tuple = ()  # faults that hold from the start, for a rule that two faults don't reach
    most_faults: int = 2


def _in(module, **guards):
    return {name: Guard(module, *fields) for name, fields in guards.items()}


BROKEN = "roll 3 to a broken version"
SILENT_AND_BLIND = ("all agents silent", "no path to the API")
GUARDS = {
    **_in(
        "plan.quorum",
        quorum_is_a_majority=("return voters // 2 + 1", "return voters // 2", "roll 3", "hangs,silent"),
        the_stopped_member_does_not_count=(
            "len(self.healthy - {member}) >=",
            "len(self.healthy) >=",
            "roll 3",
            "hangs,silent",
        ),
        a_silent_member_is_not_healthy=(
            "len(self.healthy - {member}) >=",
            "len(self.voters - {member}) >=",
            "roll 3",
            "hangs,silent",
        ),
        a_departure_leaves_a_quorum=(
            "member not in wanted and len(others) >= quorum(len(self.voters) - 1)",
            "member not in wanted",
            "shrink dedicated 3 to 1",
            "hangs,silent,dies",
        ),
    ),
    **_in(
        "plan.control_plane",
        a_lost_note_makes_no_cluster_new=(
            "facts.has_history is False and not facts.has_completed and not is_running",
            "not facts.has_completed",
            "roll 3",
            "completed record lost,killed",
        ),
        silence_makes_no_cluster_new=(
            "facts.has_history is False and",
            "",
            "roll 3",
            "completed record lost",
            SILENT_AND_BLIND,
        ),
        a_version_is_proven_by_a_boot=("any(machine.is_up for machine in current)", "current", BROKEN),
        a_trial_ends_with_its_launch=("trial.proven if machines else group.version", "group.version", BROKEN),
        a_group_first_heals_by_itself=(
            "elif AwaitLaunch(name) not in history.steps:",
            "elif False:",
            BROKEN,
            "dies",
        ),
        only_stuck_machines_go_together=(
            "if stopping.is_stuck(facts, history, machine) and not",
            "if not",
            "roll dedicated 3",
            "master-0 hangs,zone cut,etcd-main-1 silent",
        ),
        a_machine_goes_only_without_objection=(
            "if found := stopping.objection(goal, facts, history, machine):",
            "if found := None:",
            "roll 3",
            "hangs,silent",
        ),
        a_backup_comes_first=("and BackUp() not in history.steps and", "and False and", "roll 3"),
        a_failed_backup_stops_the_roll=(
            "= history.backup_failure and instance.id in goal.named",
            "= history.backup_failure",
            "roll 3",
            "backups fail",
        ),
        no_backup_for_silence_stops_it_too=(
            "if (survey.serving or facts.api_answers or may_serve) and instance.id not in goal.named:",
            "if False:",
            "shrink dedicated 3 to 1",
            "silent",
        ),
        a_master_is_drained=(
            "return [(Drain if machine.phase == Phase.READY else DrainBooting)(instance)]",
            "pass",
            "roll 3",
        ),
        all_is_judged_again_after_a_halt=(
            "stopping.halt(facts, history, machine) or _end(",
            "stopping.halt(facts, history, machine) + _end(",
            "roll 3",
        ),
        a_trial_is_noted=(
            "BeginTrial(machine.group, frozenset(answer.etcd) if answer else group.etcd),",
            "",
            BROKEN,
        ),
        prefixes_are_limited=(
            "LimitPrefixes(machine.group, group.prefix_count),",
            "",
            "roll 1 to fewer prefixes",
        ),
        prefixes_are_provided=(
            "for machine in current if group.prefix_count else ():",
            "for machine in ():",
            "roll 1 to fewer prefixes",
            "reverted",
        ),
        an_emptied_group_is_filled_again=(
            "steps += history.once(Resize(name, 1))",
            "pass",
            "shrink 3 to 1",
            "reverted",
        ),
    ),
    **_in(
        "plan.stopping",
        no_view_of_etcd_is_an_objection=(
            "found = _objection_without_view(goal, facts, history, machine, view.cluster)",
            "found = None",
            "roll dedicated 3",
            "agents silent,hangs",
        ),
        a_member_leaves_only_through_a_quorum=(
            'if cluster == "main" and name not in wanted:',
            "if False:",
            "shrink 3 to 1",
            "hangs,completed record lost",
        ),
        a_silent_machine_may_yet_join=(
            "if is_departing and may_join and is_fatal",
            "if False",
            "shrink 3 to 1",
            "master-2 silent,master-2 dies,killed",
            (),
            3,
        ),
        the_last_api_server_stays=(
            "return _objection_for_the_api(goal, facts, history, machine)",
            "return None",
            "roll dedicated 1",
            "hangs,dies",
        ),
        api_servers_count_with_no_note=(
            "or replaces_a_master or",
            "or",
            "roll dedicated 1",
            "api-server-0 dies,no capacity",
            ("completed record lost",),
        ),
        a_halted_machine_is_restarted=(
            "if machine != but and machine.phase == Phase.HALTED",
            "if False",
            "roll 3",
            "reverted",
        ),
        a_departing_member_is_removed=(
            "(after if view.survives_stop_of(machine.group) else before).extend(",
            "[].extend(",
            "shrink 3 to 1",
        ),
        one_of_two_is_removed_before_it_stops=(
            "(after if view.survives_stop_of(machine.group) else before)",
            "after",
            "shrink 3 to 1",
            "killed",
        ),
        only_a_named_machine_is_vouched_for=(
            "return machine.instance.id in goal.named and has_waited",
            "return has_waited",
            "roll 3",
            "silent,hangs",
        ),
        the_users_word_needs_a_dead_api=(
            "return facts.api_answers is False and _has_users_word",
            "return _has_users_word",
            "replace 3 by name",
            "silent,hangs",
        ),
        the_users_word_is_taken_once=(
            "and has_waited and not is_used",
            "and has_waited",
            "replace 3 by name",
            "no capacity",
            SILENT_AND_BLIND,
        ),
        a_named_machine_that_is_needed_stays=(
            "if (is_spare or is_api_down) and not is_needed:",
            "if is_spare or is_api_down:",
            "replace 3 by name",
            "silent,hangs",
        ),
        naming_a_hung_machine_is_a_way_out=(
            "return [Terminate(machine.instance)]",
            "pass",
            "stacked to dedicated",
            "hangs",
        ),
        a_stop_names_silent_machines=("if silent else []", "if False else []", "shrink 3 to 1", "hangs"),
        a_stop_names_the_restore=(
            "if facts.has_completed or facts.has_history:",
            "if False:",
            "roll dedicated 1",
            "volumes",
        ),
    ),
    **_in(
        "plan.membership",
        a_ghost_is_removed=(
            "if (is_replaced or is_retired) and",
            "if False and",
            "events on",
            "reverted,dies",
        ),
        a_removed_member_comes_back=(
            "for step in history.once(Restart(machine))]",
            "for step in ()]",
            "shrink dedicated 3 to 1",
            "reverted,silent",
        ),
        members_are_settled_at_the_end=(
            "for name in sorted(departing):",
            "for name in ():",
            "shrink 5 to 3",
            "master-4 dies,no capacity",
        ),
    ),
    **_in(
        "plan.rollback",
        the_proven_version_comes_back=("if pins: return pins", "", BROKEN, "no capacity"),
        a_rollback_keeps_the_quorum=(
            "if not can_go or stopping.objection(as_it_was, facts, history, failed):",
            "if not can_go:",
            BROKEN,
            "hangs",
        ),
        a_master_out_of_sight_is_left=(
            "(failed.phase == Phase.READY and not facts.sees_nodes)",
            "False",
            "roll 3",
            "no path to the API",
        ),
        its_prefixes_come_back=(
            "if steps := history.once(ProvidePrefixes(name, trial.prefixes, None)):",
            "if steps := []:",
            BROKEN,
            "no capacity",
        ),
    ),
    **_in(
        "plan.steps",
        a_setting_whose_call_failed_is_unknown=(
            "isinstance(step, Setting) and isinstance(s, Setting)",
            "False",
            "roll 1 to a broken version",
            "dies,lost reply",
        ),
    ),
    **_in(
        "plan.member_start",
        a_member_joins_only_a_quorum=(
            "if facts.peers is not Peers.NO_QUORUM: return Step.JOIN",
            "return Step.JOIN",
            "roll 1",
            "volumes",
        ),
        a_founded_cluster_is_not_founded_again=(
            "if record.is_founded or record.generation in facts.held.values():",
            "if False:",
            "restore 1",
            "volumes",
        ),
        an_old_record_orders_no_second_restore=(
            "or record.generation in facts.held.values()",
            "",
            "restore 1",
            "volumes,record old",
        ),
        a_lost_record_founds_nothing=(
            "return _doubt_that_it_is_new(facts) or Step.CLAIM",
            "return Step.CLAIM",
            "roll 3",
            "volumes,record lost",
        ),
        a_trace_of_data_forbids_founding=(
            "if facts.has_data or facts.has_backups or any(facts.held.values()):",
            "if False:",
            "roll 1",
            "volumes,record lost",
        ),
        only_the_founder_founds=(
            "if record.founder != facts.name:",
            "if False:",
            "restore 3",
            "zone cut,dies",
        ),
        a_lost_record_is_written_again=(
            'if facts.cluster == "main" and facts.has_data and facts.generation:',
            "if False:",
            "roll 1",
            "record lost",
        ),
        a_removed_member_joins_anew=(
            "and facts.peers is not Peers.LACK_THIS_MEMBER",
            "",
            "shrink 3 to 1",
            "reverted",
        ),
    ),
    **_in(
        "plan.restore",
        a_restore_that_took_effect_is_not_undone=(
            "not (record.is_founded or record.generation in self.held)",
            "True",
            "restore 1",
            "killed",
        ),
        an_undo_names_the_former_data=(
            "FoundingRecord(under_way.replaces,",
            "FoundingRecord(under_way.generation,",
            "restore 1 from a backup that etcd refuses",
        ),
    ),
    **_in(
        "plan.stopping",
        a_machine_on_trial_is_not_counted_on=(
            "if unsure and not _is_idle(facts, machine):",
            "if False:",
            "change 3 to a bad setting",
            "etcd is full,volumes",
        ),
    ),
    **_in(
        "plan.control_plane",
        new_software_gets_a_backup=(
            "not change or change.stops_servers or change.brings_software",
            "not change",
            "patch 3 with software that can't boot",
        ),
    ),
    **_in(
        "plan.node_group",
        a_canary_comes_first=(
            "is_proven = facts.proven == goal.launch",
            "facts = replace(facts, proven=goal.launch); is_proven = True",
            "roll workers to a broken spot version",
        ),
        the_canary_must_be_up=(
            "if any(worker.is_up for worker in facts.new): if pause",
            "if facts.new:\n        if pause",
            "roll workers to a broken spot version",
        ),
        a_groups_trial_ends_with_its_launch=(
            "return _set_launch(history, facts.proven) or _wait_for_new(facts)",
            "return _wait_for_new(facts)",
            "roll workers to a broken spot version",
        ),
        a_worker_is_drained=(
            "[DrainWorkers(_instances(workers)), TerminateWorkers(",
            "[Bound(), TerminateWorkers(",
            "roll workers",
        ),
        a_surplus_worker_is_drained=(
            "DrainWorkers(surplus), TerminateWorkers(surplus)",
            "TerminateWorkers(surplus)",
            "shrink workers",
            "reverted",
        ),
        only_spare_workers_go=(
            "return _retire(outdated[:spare])",
            "return _retire(outdated)",
            "roll workers",
        ),
        only_workers_with_no_node_skip_the_waves=("if not worker.has_node]", "]", "roll workers"),
        the_surge_is_bounded=(
            "min(goal.max_surge, len(outdated), lacking)",
            "len(outdated)",
            "roll workers with no surge",
        ),
        the_proven_launch_comes_back=(
            "if steps := _set_launch(history, facts.proven):",
            "if steps := []:",
            "roll workers to a broken spot version",
            "no capacity",
        ),
        a_canary_out_of_sight_is_drained=(
            "DrainWorkers(_instances(failing)),",
            "",
            "roll workers",
            "no path to the API",
        ),
    ),
    **_in(
        "plan.in_place",
        a_change_is_awaited=("if standing.is_changing)", "if False)", "change workers to a bad setting"),
        a_change_that_is_undone_ends_the_roll=("if failed:", "if False:", "change 3 to a bad setting"),
        a_node_is_drained_before_its_change=("if change.cordons and", "if False and", "change 1 in place"),
    ),
    **_in(
        "plan.changing_workers",
        a_failed_change_is_tried_again_on_the_same_machine=(
            "(retried or list(due))[:1]",
            "list(due)[-1:] if retried else list(due)[:1]",
            "change workers to a bad setting",
            "lost reply",
        ),
        one_machine_is_changed_first=(
            "(retried or list(due))[:1]",
            "list(due)",
            "change workers to a bad setting",
        ),
        only_spare_workers_are_drained_for_a_change=(
            "candidates[: max(0, spare)]",
            "candidates",
            "drain and change workers",
            "killed,changed again",
        ),
        a_machine_that_is_down_is_no_room=(
            "sum(worker.is_up for worker in facts.workers)",
            "len(facts.workers)",
            "drain and change workers",
            "killed,changed again",
        ),
    ),
    **_in(
        "operations.standings",
        new_software_needs_a_launch=(
            "needs_proof = default.can_catch_up and not default.has_the_software",
            "needs_proof = False",
            "patch workers with software that can't boot",
        ),
        a_first_boot_alone_proves_software=(
            "needs_proof and not is_proof",
            "False",
            "patch 3 with software that can't boot",
        ),
        a_machine_runs_what_its_status_says=(
            "if status and status.files and self._may",
            "if status and status.files and not self._plan.is_current(machine) and self._may",
            "change workers in place",
            "reverted",
        ),
    ),
    **_in(
        "plan.catching_up",
        a_canary_keeps_its_files=(
            "if own == wanted:",
            "if False:",
            "drain and change workers",
            "reverted,dies",
        ),
    ),
    **_in(
        "operations.restore",
        no_roll_runs_during_a_restore=("if must_wait:", "if False:", "restore 1", "killed,throttled"),
        a_restore_keeps_its_backup=(
            "return backups.find(connection, note.backup)",
            "return newest",
            "restore 1",
            "killed",
        ),
        a_restore_checks_that_it_took_effect=(
            "if not _generations(connection)[0].has_founded(note.generation):",
            "if False:",
            "restore 1",
            "record lost",
        ),
        the_founder_runs_a_member=("if cluster in answer.etcd}", "}", "events off", "volumes"),
    ),
    **_in(
        "operations.records",
        notes_count_once_they_are_saved=(
            "self._bucket.write(self._key, groups)",
            "self.groups = groups; self._bucket.write(self._key, groups)",
            "roll 1 to a broken version",
            "throttled,killed",
        ),
    ),
    **_in(
        "operations.sizing",
        a_former_size_may_be_a_stale_read=(
            "time.monotonic() + STALE_SECONDS",
            "0",
            "roll workers",
            "stale reads",
        ),
    ),
    **_in(
        "protocol.lease",
        a_live_holder_keeps_the_lease=(
            "(is_over and version == first)",
            "is_over",
            "roll 1",
            "second operator",
        ),
        a_lost_lease_stops_its_holder=(
            "if self.is_held and age > TRUSTED_SECONDS:",
            "if False:",
            "roll 1",
            "second operator",
        ),
    ),
}
ALL_KEYS, THREE_CAS = "rotate all keys of 1", "rotate the CAs of 3"
GUARDS |= _in(
    "plan.rotation",
    keys_go_to_a_well_control_plane=(
        "if launching or booting or unwell:",
        "if launching or booting:",
        THREE_CAS,
        "hangs",
    ),
    keys_go_to_a_whole_control_plane=(
        "if launching or booting or unwell:",
        "if booting or unwell:",
        THREE_CAS,
        "dies,no capacity",
    ),
    keys_go_to_one_master_at_a_time=("[min(behind, key=rank)]", "behind", THREE_CAS),
    a_stage_waits_for_the_control_plane=(
        "if behind else []",
        "if behind and trust.is_settled else []",
        THREE_CAS,
    ),
    a_stage_waits_for_the_workers=("if one.has_ready_node and not one.holds(trust)]", "if False]", ALL_KEYS),
    an_old_record_takes_nothing_back=(
        "for trust in (record, *said) if trust]",
        "for trust in (record,) if trust] or said",
        ALL_KEYS,
        "record old",
    ),
    iam_knows_a_key_before_it_signs=("(switches_accounts, AwaitIam(trust)),", "", ALL_KEYS),
    pods_trust_a_ca_before_it_signs=("switches_authorities or drops_accounts", "drops_accounts", ALL_KEYS),
    pods_have_new_tokens_before_the_old_key_goes=(
        "switches_authorities or drops_accounts",
        "switches_authorities",
        "rotate the service-account key of dedicated 1",
    ),
    secrets_are_rewritten=("(drops_secrets, RewriteSecrets(trust)),", "", ALL_KEYS),
    keys_are_published_before_they_are_used=("history.once(PublishKeys(trust)) or", "", ALL_KEYS),
)
