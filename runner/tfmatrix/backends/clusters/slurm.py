"""Run each worker as a Slurm job, or as a step of the allocation that we are in. The cache is on a shared disk."""

import collections
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence

from tfmatrix.backends.backend import Backend, Finding
from tfmatrix.backends.clusters import receipts
from tfmatrix.backends.clusters.commands import output_of
from tfmatrix.backends.pipes import PipeChannel, last_line
from tfmatrix.backends.runtime import PYTHON_ARGUMENTS, Cluster, Ending, Runtime
from tfmatrix.environments import pythons
from tfmatrix.environments.context import BuildContext
from tfmatrix.environments.install import install
from tfmatrix.environments.locks import Lock
from tfmatrix.errors import NotRun
from tfmatrix.plan.schema import Config, Host, SlurmTable
from tfmatrix.worker.shared.machine import ARCHITECTURES

_NAME = "slurm"
_SECONDS_FOR_A_TRY = 20
_NOT_SHARED = "the node does not see tfmatrix's cache; set TFMATRIX_CACHE to a folder on the shared file system"
_TIME_IS_UP = "; if one arm needs longer, raise --time in the host's `options`"
# Slurm keeps a job waiting for these, in case an administrator changes the partition.
_LASTING_REASONS = {"PartitionConfig", "PartitionNodeLimit", "PartitionTimeLimit", "BadConstraints"}

# What srun says. Its last line is seldom the cause, so its whole log is searched.
_TAKEN_AWAY = re.compile(r"\*\*\* .*(?:CANCELLED|FAILURE).*\*\*\*|.*(?:revoked|[Nn]ode failure|Force Terminated).*")
_OUT_OF_MEMORY = re.compile(r"Out Of Memory|oom.kill|Exceeded (?:job|step) memory limit")
_REFUSED = re.compile(r"srun: (?:error: )?((?:Unable to (?:allocate|create|confirm)|unrecognized|[Ii]nvalid).*)")


def _job_name(run_id: str) -> str:
    return f"tfmatrix-{run_id}"


def _is_in_allocation() -> bool:
    return "SLURM_JOB_ID" in os.environ


def _is_in_step() -> bool:
    """The shell that `salloc` or `sbatch` starts has no such number, or a special one near 2 ** 32."""
    step = os.environ.get("SLURM_STEP_ID", "")
    return step.isdigit() and int(step) < 2**31


def _mebibytes(table: SlurmTable) -> int | None:
    """A step that asks for no memory takes all of its allocation's, and no other could start. So it gets a share."""
    if table.memory:
        return table.memory >> 20
    if per_cpu := os.environ.get("SLURM_MEM_PER_CPU"):
        return int(per_cpu) * table.cpus

    per_node = os.environ.get("SLURM_MEM_PER_NODE")
    cpus_per_node = re.match(r"\d+", os.environ.get("SLURM_JOB_CPUS_PER_NODE", ""))  # such as "16(x4)"
    if per_node and cpus_per_node:
        share = int(per_node) * table.cpus // int(cpus_per_node[0])
        return min(share, int(per_node))  # with too many CPUs, Slurm should refuse those and not the memory
    return None


def _srun(table: SlurmTable, run_id: str, further: Sequence[str] = ()) -> list[str]:
    words = ["srun", f"--cpus-per-task={table.cpus}"]
    if memory := _mebibytes(table):
        words.append(f"--mem={memory}M")
    if _is_in_allocation():
        words += ["--exact", "--overlap"] if _is_in_step() else ["--exact"]
    elif table.partition:
        words.append(f"--partition={table.partition}")

    # These come after the user's options, since nothing works without them. Buffering would hold back our messages.
    needed = ["--nodes=1", "--ntasks=1", "--unbuffered", f"--job-name={_job_name(run_id)}", "--chdir=/"]
    streams = ["--input=all", "--output=all", "--error=all"]
    return [*words, *table.options, *needed, *streams, *further]


def _variables_for_srun() -> dict[str, str]:
    """srun reads those of the step or the allocation that we are in as options, and some contradict ours."""
    unwanted = ("SLURM_CPU_BIND", "SLURM_MEM_PER_", "SLURM_NTASKS_PER_", "SLURM_TRES_PER_TASK", "SLURM_LABELIO")
    return {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}


class _JobChannel(PipeChannel):
    def ending(self) -> Ending:
        log = self.whole_log()
        if _TAKEN_AWAY.search(log):
            return Ending.LOST
        if _OUT_OF_MEMORY.search(log):
            return Ending.OUT_OF_MEMORY
        if _REFUSED.search(log) or _NOT_SHARED in log:
            return Ending.REFUSED
        return Ending.LOST

    def exit_reason(self) -> str:
        log = self.whole_log()
        if _NOT_SHARED in log:
            return _NOT_SHARED
        if taken_away := _TAKEN_AWAY.search(log):
            advice = _TIME_IS_UP if "TIME LIMIT" in taken_away[0] else ""
            return f"Slurm says: {taken_away[0].strip('* ')}{advice}"
        if refusals := _REFUSED.findall(log):
            return f"Slurm says: {'; '.join(refusals)}"

        own_lines = [line for line in log.splitlines() if not line.startswith(("srun:", "slurmstepd"))]
        return last_line("\n".join(own_lines).encode()) or super().exit_reason()


class _Slurm(Cluster):
    noun = "job"

    def __init__(self, receipt: receipts.Receipt) -> None:
        self._receipt = receipt

    def why_waiting(self) -> str:
        if _is_in_allocation():
            return "the allocation has no free CPUs or memory"
        command = ["squeue", "--noheader", f"--name={_job_name(self._receipt.run_id)}", "--states=PD", "--format=%r"]
        reasons = collections.Counter(output_of(command).splitlines())
        words = ", ".join(reason for reason, _ in reasons.most_common())
        if reasons.keys() & _LASTING_REASONS:
            return f"{words}. Its request does not fit the partition, so it may never start; check the host's table"
        return words

    def withdraw_all(self) -> None:
        """A step has ended with its srun. This never matches the allocation, which has another name."""
        variables = {**os.environ, **self._receipt.address}
        output_of(
            ["scancel", f"--name={_job_name(self._receipt.run_id)}", f"--user={os.getuid()}"], variables=variables
        )
        self._receipt.tear_up()


class SlurmBackend(Backend):
    def __init__(self, context: BuildContext) -> None:
        self._context = context

    def prepare(self, lock: Lock, host: Host | None, config: Config) -> Runtime:
        assert host and host.slurm
        table = host.slurm
        if not shutil.which("srun"):
            raise NotRun("there is no srun on this machine; run tfmatrix on a login node of the cluster")

        # A login node's own Python may be lacking on the other nodes, or be for another processor.
        wanted = lock.environment
        python = pythons.fetch(wanted.python, wanted.platform, self._context)
        program = shlex.quote(str(python.folder / "bin/python3"))
        site = install(lock, self._context)

        def launch(variables: dict[str, str]) -> PipeChannel:
            given = shlex.join(f"{name}={value}" for name, value in {**variables, "TFMATRIX_SITE": site}.items())
            granted = 'TFMATRIX_CPUS="$SLURM_CPUS_PER_TASK" TMPDIR="${TMPDIR:-/tmp}"'
            script = (
                f"test -e {program} || {{ echo {shlex.quote(_NOT_SHARED)} >&2; exit 1; }}; "
                f"exec env -i {given} {granted} {program} {shlex.join(PYTHON_ARGUMENTS)}"
            )
            command = [*_srun(table, self._context.cache.run_id), "/bin/sh", "-c", script]
            return _JobChannel(command, env=_variables_for_srun())

        return Runtime(identity={"python": python.build}, launch=launch, is_remote=True)

    def cluster(self, name: str, host: Host) -> Cluster:
        address = {key: os.environ[key] for key in ("SLURM_CONF", "SLURM_CLUSTERS") if key in os.environ}
        return _Slurm(receipts.write(self._context.cache, _NAME, name, address))

    def check(self) -> Iterator[Finding]:
        if shutil.which("srun"):
            yield Finding("Slurm", "inside an allocation" if _is_in_allocation() else "srun is there")

    def check_host(self, host: Host) -> str:
        """Run a job as a worker would be run."""
        assert host.slurm
        cache = self._context.cache
        if not _is_in_allocation():  # a real try would say only that the nodes are busy, if none fits
            output_of([*_srun(host.slurm, cache.run_id, ["--test-only"]), "true"], variables=_variables_for_srun())

        with cache.in_use():
            script = f"test -d {shlex.quote(str(cache.scratch))} && echo shared; uname -m"
            srun = _srun(host.slurm, cache.run_id, [f"--immediate={_SECONDS_FOR_A_TRY}"])
            words = output_of([*srun, "/bin/sh", "-c", script], variables=_variables_for_srun()).split()

        if "shared" not in words:
            raise NotRun(_NOT_SHARED)
        return f"linux/{ARCHITECTURES.get(words[-1], words[-1])}"

    def withdraw_leftovers(self) -> Iterator[str]:
        for receipt in receipts.of_dead_runs(self._context.cache, _NAME):
            try:
                _Slurm(receipt).withdraw_all()
            except NotRun as reason:
                yield f"The Slurm jobs of a killed run could not be withdrawn: {reason}"
            else:
                yield "Withdrew the Slurm jobs of a killed run."
