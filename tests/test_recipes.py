"""The recipes in cluster/, each started on loopback and given a job."""

import os
import re
import shutil
import socket
import ssl
import subprocess
import sys
import sysconfig
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import jsonschema
import psutil
import pytest
import yaml
from object_store import free_ports, listeners, wait_for_port
from reference import citations
from support import part_bytes, run_cli

RECIPES = Path(__file__).parents[1] / "cluster"
PATH = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
RANDOM = ["--parts", "8", "--method", "random"]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return citations().write(tmp_path_factory.mktemp("source") / "graph")


@pytest.fixture(scope="module")
def expected(source):
    assert run_cli("partition", source, source.parent / "out", *RANDOM).exit_code == 0
    return part_bytes(source.parent / "out")


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    subprocess.run([RECIPES / "tls.sh", folder := tmp_path_factory.mktemp("tls") / "keys"], check=True)
    assert (folder / "key.pem").stat().st_mode & 0o077 == 0
    return {"DASK_CONFIG": str(folder / "dask.yaml")}


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


@contextmanager
def started(command, environment=None, **options):
    process = subprocess.Popen(command, env={**os.environ, "PATH": PATH, **(environment or {})}, text=True, **options)
    try:
        yield process
    finally:
        family = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
        kill([process, *family])
        process.communicate()


@contextmanager
def recipe(name, *arguments, environment=None, cwd=None):
    """Yields its process, its scheduler's address, and the variables that a client needs."""
    with started([sys.executable, RECIPES / name, *arguments], environment, stdout=subprocess.PIPE, cwd=cwd) as process:
        line = process.stdout.readline()
        client_environment = (environment or {}) | dict(re.findall(r"(DASK_CONFIG)=(\S+)", line))
        yield process, re.search(r"--scheduler (\S+)", line)[1], client_environment


def assert_key_is_required(scheduler, client_environment):
    """The scheduler answers a TLS client only if it presents the key, which no other user can read."""
    key_directory = Path(client_environment["DASK_CONFIG"]).parent
    assert all(path.stat().st_mode & 0o077 == 0 for path in [key_directory, *key_directory.iterdir()])
    context = ssl.create_default_context(cafile=key_directory / "cert.pem")
    context.check_hostname = False

    def read_greeting():
        address = "127.0.0.1", int(scheduler.removeprefix("tls://127.0.0.1:"))
        with socket.create_connection(address) as connection, context.wrap_socket(connection) as stream:
            return stream.recv(1)

    with suppress(ssl.SSLError, ConnectionError):
        assert read_greeting() == b""
    context.load_cert_chain(key_directory / "cert.pem", key_directory / "key.pem")
    assert read_greeting() != b""


def daskpart(*arguments, environment):
    command = [sys.executable, "-m", "daskpart", *arguments]
    return subprocess.run(command, env={**os.environ, **environment}, capture_output=True, text=True)


def assert_partitions(source, expected, out, scheduler, environment):
    done = daskpart("partition", source, out, *RANDOM, "--scheduler", scheduler, environment=environment)
    assert done.returncode == 0, done.stderr
    assert part_bytes(out) == expected


def test_one_machine_with_tls(source, expected, tmp_path, tls):
    with recipe("local.py", "--workers", "1", environment=tls) as (process, scheduler, _):
        assert scheduler.startswith("tls://127.0.0.1:") and listeners(process.pid) == {"127.0.0.1"}
        assert_partitions(source, expected, tmp_path / "out", scheduler, tls)
        keyless = run_cli("partition", source, tmp_path / "other", *RANDOM, "--scheduler", scheduler)
        assert (keyless.exit_code, keyless.stderr.count("\n")) == (2, 1) and "DASK_CONFIG" in keyless.stderr
        process.terminate()
        assert process.wait() == 0


@pytest.mark.parametrize("has_own_key", [False, True])
def test_ssh_hosts_with_tls(source, expected, tmp_path, tls, has_own_key):
    for name in ("local-tmp", "remote-tmp"):
        (tmp_path / name).mkdir()
    environment = {"TMPDIR": str(tmp_path / "local-tmp"), **(tls if has_own_key else {})}
    if not (sshd := shutil.which("sshd", path="/usr/sbin")) or (os.geteuid() == 0 and not os.path.isdir("/run/sshd")):
        pytest.skip("there is no sshd that can start")
    for name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / name], check=True)
    (port,) = free_ports(1)
    (tmp_path / "known").write_text(f"[127.0.0.1]:{port} {(tmp_path / 'host.pub').read_text()}")
    (tmp_path / "client").write_text(
        f"Port {port}\nIdentityFile {tmp_path}/user\nUserKnownHostsFile {tmp_path}/known\n"
    )
    (tmp_path / "server").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {tmp_path}/host\nAuthorizedKeysFile {tmp_path}/user.pub\n"
        f"AuthenticationMethods publickey\nStrictModes no\nPidFile none\n"
        f"SetEnv PYTHONPATH={RECIPES.parent} TMPDIR={tmp_path}/remote-tmp\n"
    )
    with started([sshd, "-D", "-e", "-f", tmp_path / "server"]) as server:
        wait_for_port("127.0.0.1", port, server)
        flags = ["--scheduler", "127.0.0.1", "127.0.0.1", "--ssh-config", tmp_path / "client", "--memory", "2GiB"]
        with recipe("ssh.py", *flags, environment=environment) as (process, scheduler, client_environment):
            remote = psutil.Process(server.pid).children(recursive=True)
            try:
                assert scheduler.startswith("tls://") and listeners(server.pid) == {"127.0.0.1"}
                assert_key_is_required(scheduler, client_environment)
                key_modes = [path.stat().st_mode & 0o777 for path in tmp_path.glob("remote-tmp/*/tls.pem")]
                assert key_modes == ([] if has_own_key else [0o600] * 2)
                assert_partitions(source, expected, tmp_path / "out", scheduler, client_environment)
                process.terminate()
                assert process.wait() == 0 and not psutil.wait_procs(remote, timeout=30)[1]
                assert list(tmp_path.rglob("*.pem")) == []
            finally:
                kill(remote)


# Stands in for Slurm: a job is a background process.
SBATCH = """#!/bin/bash
cp "$1" submitted
bash submitted >job.log 2>&1 &
echo $! | tee job.pid
"""


@pytest.mark.parametrize("has_own_key", [False, True])
def test_slurms_job_script_starts_a_worker(source, expected, tmp_path, tls, has_own_key):
    for name, script in {"sbatch": SBATCH, "scancel": "#!/bin/sh\n"}.items():
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    flags = ["--interface", "lo", "--jobs", "1", "--cores", "2", "--memory", "4GiB", "--queue", "batch"]
    environment = {**(tls if has_own_key else {}), "HOME": str(tmp_path), "PATH": f"{tmp_path}:{PATH}"}
    with recipe("slurm.py", *flags, environment=environment, cwd=tmp_path) as (process, scheduler, client_environment):
        try:
            assert_key_is_required(scheduler, client_environment)
            assert_partitions(source, expected, tmp_path / "out", scheduler, client_environment)
        finally:
            job = psutil.Process(int((tmp_path / "job.pid").read_text()))
            addresses = listeners(process.pid) | listeners(job.pid)
            kill([job, *job.children(recursive=True)])
    assert scheduler.startswith("tls://") and addresses == {"127.0.0.1"}
    directives = re.findall(r"#SBATCH (.*)", (tmp_path / "submitted").read_text())
    assert {"-p batch", "--cpus-per-task=2", "--mem=4G", "-t 4:00:00"} <= set(directives)


def manifests():
    return list(yaml.safe_load_all((RECIPES / "kubernetes/job.yaml").read_text()))


def closed(schema):
    """As `kubectl` checks: a field that the schema does not name is an error."""
    if not isinstance(schema, dict):
        return schema
    is_record = "properties" in schema and not schema.get("x-kubernetes-preserve-unknown-fields")
    return {name: closed(own) for name, own in schema.items()} | ({"additionalProperties": False} if is_record else {})


def test_the_manifests_fit_their_schemas():
    if not os.environ.get("DASKPART_OPERATOR_PATH"):
        pytest.skip("DASKPART_OPERATOR_PATH is not set")
    import kubernetes_validate as validation

    (path,) = Path(os.environ["DASKPART_OPERATOR_PATH"]).rglob("crds/daskjob.yaml")
    (version,) = yaml.load(path.read_text(), yaml.CSafeLoader)["spec"]["versions"]
    job, policy = manifests()
    validation.validate(policy, validation.utils.latest_version(), strict=True)
    schema = closed(version["schema"]["openAPIV3Schema"]["properties"]["spec"])
    assert job["apiVersion"] == f"kubernetes.dask.org/{version['name']}"
    jsonschema.Draft4Validator(schema).validate(job["spec"])
    job["spec"]["cluster"]["spec"]["worker"]["spec"]["containers"][0]["imagee"] = ""
    assert not jsonschema.Draft4Validator(schema).is_valid(job["spec"])


def test_the_pods_commands_make_a_run(s3, url, source, expected):
    """With the variables that Kubernetes and the operator would set."""
    spec, (port,) = manifests()[0]["spec"], free_ports(1)
    address = f"tcp://127.0.0.1:{port}"
    variables = {"POD_IP": "127.0.0.1", "DASK_WORKER_NAME": "one", "DASK_SCHEDULER_ADDRESS": address}

    def command(pod):
        (container,) = pod["spec"]["containers"]
        words = [word.replace("s3://BUCKET", url) for word in container["command"] + container.get("args", [])]
        return [re.sub(r"\$\((\w+)\)", lambda found: variables[found[1]], word) for word in words]

    s3.upload(source, f"{url}/graph")
    with ExitStack() as stack:
        scheduler = stack.enter_context(started([*command(spec["cluster"]["spec"]["scheduler"]), f"--port={port}"]))
        worker = stack.enter_context(started(command(spec["cluster"]["spec"]["worker"]), variables))
        driver = stack.enter_context(started([*command(spec["job"]), "--workers=1", "--method=random"], variables))
        assert driver.wait() == 0 and listeners(scheduler.pid) | listeners(worker.pid) == {"127.0.0.1"}
    assert s3.part_bytes(f"{url}/parts") == expected
