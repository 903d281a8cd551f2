"""An environment's bill of materials. The same packages always give the same bytes."""

import json
import uuid

from cyclonedx.contrib.license.factories import LicenseFactory
from cyclonedx.model import HashAlgorithm, HashType, Property
from cyclonedx.model.bom import Bom
from cyclonedx.model.component import Component, ComponentType
from cyclonedx.model.license import LicenseAcknowledgement
from cyclonedx.output.json import JsonV1Dot6
from packageurl import PackageURL

from gpu_env.catalog.licences import licence_of
from gpu_env.model.environment import Environment
from gpu_env.model.plan import Wheel

_FOLDER = "sbom"


def cyclonedx_text(environment: Environment) -> str:
    plan = environment.plan
    whole = Component(
        name=environment.name,
        type=ComponentType.PLATFORM,
        version=plan.cuda,
        bom_ref="environment",
        properties=[Property(name="gpu-env:kind", value=plan.kind)],
    )
    packages = [_component(wheel, environment) for wheel in plan.packages]
    content = " ".join([environment.name, *sorted(wheel.sha256 for wheel in plan.packages)])
    bom = Bom(components=packages, serial_number=uuid.uuid5(uuid.NAMESPACE_URL, content))
    bom.metadata.component = whole
    bom.metadata.timestamp = None  # type: ignore[assignment]
    bom.register_dependency(whole, packages)
    return JsonV1Dot6(bom).output_as_string(indent=2) + "\n"


def export_files(environment: Environment) -> dict[str, str]:
    """Scanners read a CycloneDX file only when told to, so each package has its own record too."""
    texts = {f"{_FOLDER}/gpu-env.cdx.json": cyclonedx_text(environment)}
    for wheel in environment.plan.packages:
        licence = _licence(wheel, environment)
        if wheel.is_wheel:
            folder = f"{wheel.name.replace('-', '_')}-{wheel.version}.dist-info"
            fields = {"Metadata-Version": "2.1", "Name": wheel.name, "Version": wheel.version}
            lines = (f"{key}: {value}\n" for key, value in (fields | {"License": licence}).items())
            texts[f"{_FOLDER}/{folder}/METADATA"] = "".join(lines)
        elif wheel.packaging == "conda":
            build, _ = _build_and_type(wheel)
            record = {"name": wheel.name, "version": wheel.version, "build": build}
            record |= {"license": licence, "sha256": wheel.sha256, "fn": wheel.filename}
            name = f"{wheel.name}-{wheel.version}-{build}.json"
            texts[f"{_FOLDER}/conda-meta/{name}"] = json.dumps(record, indent=1) + "\n"
    return texts


def _component(wheel: Wheel, environment: Environment) -> Component:
    purl = _purl(wheel)
    licence = LicenseFactory().make_from_string(
        _licence(wheel, environment), license_acknowledgement=LicenseAcknowledgement.DECLARED
    )
    return Component(
        name=wheel.name,
        version=wheel.version,
        type=ComponentType.LIBRARY,
        purl=purl,
        bom_ref=purl.to_string(),
        hashes=[HashType(alg=HashAlgorithm.SHA_256, content=wheel.sha256)],
        licenses=[licence],
        properties=[
            Property(name="gpu-env:component", value=wheel.component),
            Property(name="gpu-env:file", value=wheel.filename),
        ],
    )


def _licence(wheel: Wheel, environment: Environment) -> str:
    """A package of a site's own kind is known only by the licence file that it brings."""
    folder = f"licenses/{wheel.name}/"
    texts = sorted(path for path in environment.files if path.startswith(folder))
    return licence_of(wheel) or (f"See {texts[0]}" if texts else "NOASSERTION")


def _purl(wheel: Wheel) -> PackageURL:
    if wheel.is_wheel:
        return PackageURL("pypi", name=wheel.name, version=wheel.version)
    if wheel.packaging == "nvidia":
        return PackageURL("generic", "nvidia", wheel.name, wheel.version)
    channel, _, subdir = (wheel.channel or "").rpartition("/")
    build, type = _build_and_type(wheel)
    qualifiers = {"build": build, "channel": channel, "subdir": subdir, "type": type}
    return PackageURL("conda", name=wheel.name, version=wheel.version, qualifiers=qualifiers)


def _build_and_type(package: Wheel) -> tuple[str, str]:
    type = "conda" if package.filename.endswith(".conda") else "tar.bz2"
    return package.filename.removesuffix(f".{type}").rpartition("-")[2], type
