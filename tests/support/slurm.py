"""A Slurm cluster of one node, with its own key, ports and folders."""

import getpass
import os
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

from support.programs import require
from support.project import PATIENCE_SECONDS

_CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost({address})
SlurmctldPort={controller_port}
SlurmdPort={node_port}
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=node NodeHostname=localhost NodeAddr={address} CPUs=2
PartitionName=all Nodes=node Default=YES
"""


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "Slurm did not get there in time"
        time.sleep(0.1)


def ask(env, *words):
    return subprocess.run(words, env={**os.environ, **env}, capture_output=True, text=True).stdout


@contextmanager
def cluster(folder):
    """Gives the environment in which Slurm's commands find it."""
    for program in ("mungekey", "munged", "slurmctld", "slurmd", "srun"):
        require(program)
    # Told not to listen on every address, Slurm listens on that of this machine's name.
    address = socket.gethostbyname(socket.gethostname())
    with socket.socket() as controller, socket.socket() as node:
        controller.bind((address, 0))
        node.bind((address, 0))
        ports = {"controller_port": controller.getsockname()[1], "node_port": node.getsockname()[1]}
    configuration = folder / "slurm.conf"
    configuration.write_text(
        _CONFIGURATION.format(address=address, folder=folder, user=getpass.getuser(), **ports)
    )
    env = {"SLURM_CONF": str(configuration)}
    subprocess.run(["mungekey", f"--keyfile={folder}/munge.key-file"], check=True)
    files = ("socket", "key-file", "pid-file", "seed-file")
    with ExitStack() as stack:
        daemons = []

        def start(*words):
            log = stack.enter_context((folder / f"{words[0]}.log").open("w"))
            daemon = subprocess.Popen(words, env={**os.environ, **env}, stdout=log, stderr=log)
            stack.callback(daemon.wait)
            stack.callback(daemon.terminate)
            daemons.append(daemon)

        def are_running():
            logs = "".join(log.read_text() for log in folder.glob("*.log"))
            assert all(daemon.poll() is None for daemon in daemons), logs
            return True

        start("munged", "--foreground", *(f"--{name}={folder}/munge.{name}" for name in files))
        wait_until(lambda: are_running() and (folder / "munge.socket").exists())
        start("slurmctld", "-D")
        start("slurmd", "-D", "-N", "node")
        wait_until(lambda: are_running() and ask(env, "sinfo", "-h", "-o", "%t") == "idle\n")
        yield env
