"""An admin and a user, neither of them root, on a real Slurm with real Lmod."""

import json
import os
import shlex
import shutil
import subprocess

from tests.support.driver import stand_in_driver
from tests.support.manual import code_block
from tests.support.programs import executable, mapped
from tests.support.shells import unpack_module_systems
from tests.support.slurm import running_slurm
from tests.support.users import ALICE, BOB, needs_root, public_folder, public_program, run_as

JOB = """#!/bin/bash
module() {{ eval "$({lmod} bash "$@")"; }}
module use {site}/modules/lua
module load cuda/auto && {program}
"""
WAITS = """
    fclose(fopen("started", "w"));
    while (!fopen("go-on", "r")) system("sleep 0.1");
    if (!dlopen("libcudnn.so.8", RTLD_NOW)) exit(9);
"""


@needs_root
def test_survey_install_publish_run_upgrade_and_drain(small_cu118):
    with public_folder() as folder, running_slurm() as slurm:
        slurm.folder.chmod(0o755)
        program, site, work = public_program(folder), folder / "site", folder / "work"
        shutil.copytree(os.path.dirname(small_cu118[1]), folder / "kind")
        (folder / "kind").chmod(0o755)
        (folder / "lmod").mkdir()
        lmod = unpack_module_systems(folder / "lmod")["lmod"].program
        driver = stand_in_driver(folder / "driver")
        for node in ("n1", "n2"):
            slurm.set_environment(node, driver | {"PATH": f"{folder}/driver:/usr/bin:/bin"})
        (folder / "gpu-env.toml").write_text(
            'site = ["site"]\nmanifest = ["kind/cu118.toml"]\noffline = true'
        )
        settings = {"GPU_ENV_CONFIG": folder / "gpu-env.toml"}

        def as_user(user, *words, code=0, env=None):
            done = run_as(
                user, [*program, *words], home=folder / str(user), env=settings | (env or {})
            )
            assert done.returncode == code, done.stderr
            return done

        def admin(*words):
            return as_user(
                ALICE,
                *words,
                env={"GPU_ENV_HOME": site, "GPU_ENV_WHEELHOUSE": folder / "kind/wheels"},
            )

        (folder / "fleet.json").write_text(
            slurm.run(*program, "fleet", "--gres", "gpu:1", "--json")
        )
        install = ["install", "--for", folder / "fleet.json", "--kind", "cu118", "--no-smoke"]
        admin(*install)
        admin(*install, "--name", "trial", "--prefix", folder / str(ALICE) / "trial")
        admin("module", "--dir", site / "modules", "--name", "cuda/{cuda}")
        assert sorted(path.name for path in site.glob("modules/lua/cuda/*.lua")) == [
            "11.8.lua",
            "auto.lua",
        ]

        listed = json.loads(as_user(BOB, "list", "--json").stdout)["environments"]
        assert [row["name"] for row in listed] == ["cu118"]
        as_user(BOB, "remove", "cu118", code=2)
        own = as_user(BOB, "install", "--kind", "cu118", "--name", "own", "--no-smoke", "--json")
        assert json.loads(own.stdout)["downloaded_bytes"] == 0

        work.mkdir(mode=0o777)
        os.chown(work, BOB, BOB)
        main = executable(work / "main", needs=["libcublas.so.11"], body=WAITS)
        (work / "job").write_text(JOB.format(lmod=lmod, site=site, program=main))
        (work / "job").chmod(0o755)
        become = ["setpriv", f"--reuid={BOB}", f"--regid={BOB}", "--clear-groups", f"{work}/job"]
        command = slurm.command(
            "srun", "--gres=gpu:1", f"--chdir={work}", "env", f"HOME={work}", *become
        )
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as job:
            try:
                slurm.wait_until(lambda: (work / "started").exists() or job.poll() is not None)
                admin(*install, "--only", "runtime,cublas,cudnn", "--replace")
                assert "a running program uses it" in admin("gc").stderr
            finally:
                (work / "go-on").touch()
            maps = job.communicate(timeout=60)[0]
        assert job.returncode == 0 and "(deleted)" not in maps
        assert all(mapped(maps, name)[0].startswith(str(site)) for name in ("cublas", "cudnn"))

        assert json.loads(admin("gc", "--json").stdout)["generations"] == 1
        as_user(BOB, "verify", "--env", "own")

        # A newer kind comes ahead of a driver upgrade. The modules follow; the default stays.
        admin("remove", "trial")
        admin("default", "cu118")
        manifest = folder / "new.toml"
        admin("manifest", "--kind", "new", "--cuda", "13.0", "-o", manifest, folder / "kind/wheels")
        admin("install", "--manifest", manifest, "--kind", "new", "--force", "--no-smoke")
        assert (site / "modules/lua/cuda/13.0.lua").exists()
        assert json.loads(admin("default", "--json").stdout)["name"] == "cu118"
        preview = admin("list", "--for", folder / "fleet.json", "--driver", "580.95.05", "--json")
        (group,) = json.loads(preview.stdout)["groups"]
        assert (group["before"]["auto"], group["auto"]) == ("cu118", "new")

        def loaded_on(node):
            (work / "job").write_text(JOB.format(lmod=lmod, site=site, program="echo $GPU_ENV"))
            return os.path.basename(
                slurm.run("srun", "-w", node, f"--chdir={work}", *become).strip()
            )

        two = (("NVIDIA A100-SXM4-40GB", "8.0"),) * 2
        upgraded = stand_in_driver(folder / "580", driver="580.95.05", cuda="13.0", gpus=two)
        slurm.set_environment("n2", upgraded | {"PATH": f"{folder}/580:/usr/bin:/bin"})
        assert [loaded_on("n1"), loaded_on("n2")] == ["cu118", "new"]
        admin("remove", "new")
        assert loaded_on("n2") == "cu118"

        # Each node should have two GPUs, and n1 has one. The manual's health check drains it.
        wrapper = folder / "gpu-env"
        (folder / "ran").mkdir()
        (folder / "ran").chmod(0o777)
        wrapper.write_text(
            f'#!/bin/sh\n. "{slurm.folder}/$SLURMD_NODENAME.env"\n'
            f'{shlex.join(map(str, program))} "$@" --only health-ecc\n'
            f'touch "{folder}/ran/$SLURMD_NODENAME"\n'
        )
        recipe = code_block("health.md", "setsid")
        places = {"gpuadmin": "nobody", "/sw/gpu-env": site, "/sw/bin/gpu-env": wrapper}
        places |= {"gpus 8": "gpus 2", "scontrol": f"SLURM_CONF={slurm.folder}/slurm.conf scontrol"}
        for theirs, ours in places.items():
            recipe = recipe.replace(theirs, str(ours))
        (folder / "gpu-health").write_text(recipe)
        for script in (wrapper, folder / "gpu-health"):
            script.chmod(0o755)
        lines = code_block("health.md", "HealthCheckProgram").replace("3600", "5")
        with (slurm.folder / "slurm.conf").open("a") as configuration:
            configuration.write(lines.replace("/etc/slurm", str(folder)))
        slurm.run("scontrol", "reconfigure")
        reasons = ("sinfo", "--noheader", "--list-reasons", "--format=%N %E")
        slurm.wait_until(lambda: (folder / "ran/n2").exists() and slurm.run(*reasons))
        assert slurm.run(*reasons) == (
            "n1 gpu-env: gpu-count: the driver offers 1 GPU, and 2 should be there\n"
        )
