"""`--with compat` in plans and refusals, with the shipped manifests."""

import pytest

from gpu_env.compat.rules import is_consumer, is_workstation
from gpu_env.host.targets import describe
from gpu_env.model.errors import InputError, NoFitError
from gpu_env.model.request import Choice, Target
from gpu_env.model.requirements import Requirements
from gpu_env.resolver import fit
from gpu_env.resolver.choose import plan_with_compat, resolve

WITH = Choice(extras=("compat",))
CUDA_13 = Requirements(cuda_major=13, components=frozenset({"cublas"}))


def host(driver, gpu):
    return describe(Target(driver, platform="linux-x86_64", glibc="2.28", gpus=(gpu,)))[0]


@pytest.mark.parametrize(
    ("driver", "gpu", "kind", "version"),
    [
        ("535.104.05", "A100", "cu132", "595.45.04"),
        ("535.104.05", "Tesla V100", "cu129", "575.57.08"),
        ("550.54.15", "L40S", "cu131", "590.48.01"),
        ("560.35.03", "T4", "cu129", "575.57.08"),
        ("580.178.04", "H200", "cu132", "595.45.04"),
    ],
)
def test_auto_takes_the_newest_kind_whose_compat_serves_the_branch(
    catalog, driver, gpu, kind, version
):
    plan = resolve(catalog, [host(driver, gpu)], WITH)
    assert (plan.kind, plan.versions["compat"], plan.warnings) == (kind, version, ())
    assert "forward-compatibility" in plan.reason


@pytest.mark.parametrize(
    ("driver", "gpu", "kind", "words"),
    [
        ("535", "RTX 4090", "cu130", "RTX 4090 cannot use compat"),
        ("580", "GeForce RTX 5090", "auto", "RTX 5090 cannot use compat"),
        ("550", "A100", "cu132", "not driver 550"),
        ("545", "A100", "auto", "not driver 545"),
        ("610", "H100", "cu132", "not driver 610"),
        ("535", "V100", "cu130", "too old for CUDA 13.0"),
        ("580", "H100", "cu133", "cu133 has no compat"),
    ],
)
def test_it_is_refused_where_it_cannot_be_used(catalog, driver, gpu, kind, words):
    with pytest.raises(NoFitError) as refusal:
        resolve(catalog, [host(driver, gpu)], Choice(kind, extras=("compat",)))
    assert words in refusal.value.cause


@pytest.mark.parametrize("choice", [Choice(), Choice("cu130")])
@pytest.mark.parametrize(
    ("driver", "gpu", "helps"),
    [
        ("535", "A100", True),
        ("575", "H100", True),
        ("535", "GeForce RTX 3090", False),
        ("535", "V100", False),
        ("525", "A100", False),
        ("560", "A100", False),
    ],
)
def test_a_refusal_offers_it_only_where_it_would_help(catalog, choice, driver, gpu, helps):
    hosts = [host(driver, gpu)]
    with pytest.raises(NoFitError) as refusal:
        resolve(catalog, hosts, choice, CUDA_13)
    assert ("--with compat" in refusal.value.hint) == helps
    assert bool(plan_with_compat(catalog, hosts, choice, CUDA_13)) == helps


def test_it_is_no_help_to_a_driver_that_is_new_enough(catalog):
    hosts = [host("580.65.06", "H100")]
    assert plan_with_compat(catalog, hosts, Choice("cu130")) is None
    (warning,) = resolve(catalog, hosts, Choice("cu130", extras=("compat",))).warnings
    assert "older driver" in warning


def test_one_plan_serves_nodes_that_use_it_and_nodes_that_cannot(catalog):
    hosts = [host("535", "A100"), host("595", "RTX 4090"), host("610", "H100")]
    plan = resolve(catalog, hosts, WITH)
    assert (plan.kind, [fit.misfit(plan, host) for host in hosts]) == ("cu132", [None] * 3)
    assert "error 804" in fit.misfit(plan, host("535", "RTX 4090"))


def test_a_workstation_card_gets_it_with_a_warning(catalog):
    (warning,) = resolve(catalog, [host("535", "RTX A6000")], WITH).warnings
    assert "RTX A6000" in warning


@pytest.mark.parametrize(
    ("names", "consumer", "workstation"),
    [
        ("NVIDIA A100-SXM4-40GB,Tesla T4,NVIDIA GH200 480GB,NVIDIA A10G", False, False),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", False, False),
        ("Quadro RTX 5000,NVIDIA RTX 4000 Ada Generation,NVIDIA T1000", False, True),
        ("NVIDIA TITAN V,gtx 1080,NVIDIA GeForce MX450", True, False),
    ],
)
def test_brands(names, consumer, workstation):
    for name in names.split(","):
        assert (is_consumer(name), is_workstation(name)) == (consumer, workstation), name


def test_an_unknown_name_is_refused():
    with pytest.raises(InputError, match="--arch"):
        host("535", "A1000000")
