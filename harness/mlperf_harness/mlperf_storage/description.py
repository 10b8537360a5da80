"""The schema of a system's description in edition 3.0."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, StringConstraints, ValidationError

from mlperf_harness.formats.base import Model
from mlperf_harness.host.yamlfile import Location, YamlFile
from mlperf_harness.mlperf_storage.model import Description
from mlperf_harness.mlperf_storage.values import at, flag, number, text, word

Count = Annotated[int, Field(ge=1)]
Text = Annotated[str, StringConstraints(min_length=1)]
Tebibytes = Annotated[float, Field(ge=1)]

_TEXT_KEYS = frozenset(
    {
        "name",
        "value",
        "version",
        "submission_name",
        "friendly_description",
        "model_name",
        "cpu_model",
        "vendor_name",
    }
)


class _Pair(Model):
    name: Text
    value: str


class _Supply(Model):
    unit_count: Count
    inlet_voltage: Count
    nameplate_power_watts: Count
    efficiency: Literal["Standard", "Bronze", "Silver", "Gold", "Platinum", "Titanium", "Ruby", "Unrated"]


class _Power(Model):
    min_psus_active: Count
    psus_configured: list[_Supply]


class _Port(Model):
    unit_count: Count
    type: Literal["ethernet", "infiniband", "other"]
    state: Literal["up", "down"]
    speed: Count | None = None
    traffic: list[Literal["management", "data", "metadata", "backend"]] | None = None


class _DrivePerformance(Model):
    seq_read_MBps: Count
    seq_write_MBps: Count
    random_read_IOPS: Count
    random_write_IOPS: Count
    interface_speed: Count | Text | None = None
    form_factor: (
        Literal["U.2", "U.3", "M.2", "E1.S", "E1.L", "E3.S", "E3.L", "2.5in", "3.5in", "AIC", "other"] | None
    ) = None


class _Drive(Model):
    model_config = ConfigDict(extra="ignore")

    unit_count: Count
    vendor_name: Text
    model_name: Text
    interface: Literal["nvme", "sas", "sata", "other"]
    media_type: Literal["HDD", "TLC", "QLC", "other"]
    capacity_in_GB: Count
    performance: _DrivePerformance | None = None


class _Chassis(Model):
    model_name: Text
    cpu_model: Text
    cpu_qty: Count
    cpu_cores: Count
    memory_capacity: Count
    rack_units: Count | None = None
    power: _Power | None = None


class _OperatingSystem(Model):
    name: Text
    version: Text


class _Node(Model):
    friendly_description: Text
    quantity: Count
    chassis: _Chassis
    operating_system: _OperatingSystem
    networking: list[_Port] | None = None
    drives: list[_Drive] | None = None
    environment: list[_Pair] | None = None
    sysctl: list[_Pair] | None = None


class _Switch(Model):
    unit_count: Count
    vendor_name: Text
    model_name: Text
    ports: list[_Port]
    rack_units: Count
    power: _Power | None = None
    configuration: list[_Pair] | None = None


class _Architecture(Model):
    storage_location: Literal["remote", "local", "remote_and_local"]
    benchmark_API: Literal["file", "object", "daos"]
    product_API: Literal["file", "object", "block"]
    client_footprint: Literal["open_source", "closed_source", "n/a"]
    client_installation: Literal["in_box", "installable", "n/a"]


class _Capabilities(Model):
    multi_host: bool
    simultaneous_write: bool
    simultaneous_read: bool
    remap_time_in_seconds: Annotated[float, Field(ge=0)]


class _Solution(Model):
    submission_name: Text
    friendly_description: Text
    usable_capacity_tib: Tebibytes
    availability: Literal["available", "preview", "RDI"]
    int_client_store_tib: Tebibytes | None = None
    architecture: _Architecture
    capabilities: _Capabilities


class _System(Model):
    solution: _Solution
    deployment: Literal["onprem", "cloud"]
    clients: Annotated[list[_Node], Field(min_length=1)]
    product_nodes: list[_Node] | None = None
    product_switches: list[_Switch] | None = None
    total_rack_units: Annotated[int, Field(ge=0)] | None = None
    rack_power_supplies: list[_Power] | None = None


class _Document(Model):
    system_under_test: _System


def is_text(location: Location) -> bool:
    """An editor may drop the quotes of `version: '9.4'`, which is still text."""
    return bool(location) and location[-1] in _TEXT_KEYS


def description_of(file: YamlFile) -> Description:
    errors: list[str] = []
    gaps: list[str] = []

    def said(location: Location, problem: str) -> str:
        field = ".".join(map(str, location[1:] or location)) or "the document"
        return text(f"{field} (line {file.line(location)}) {problem}") or problem

    try:
        system = _Document.model_validate(file.value).system_under_test
    except ValidationError as error:
        for each in error.errors(include_url=False):
            problem = _problem(each["type"], each["msg"], each["input"])
            is_gap = each["input"] is None and each["loc"][1:2] in (
                ("product_nodes",),
                ("product_switches",),
                ("clients",),
            )
            (gaps if is_gap else errors).append(said(each["loc"], problem))
    else:
        errors += [said(("system_under_test", *place), problem) for place, problem in _conflicts(system)]
        is_local = system.solution.architecture.storage_location == "local"
        if system.deployment == "onprem" and not (is_local or system.product_nodes):
            gaps.append(
                said(("system_under_test", "product_nodes"), "is required for remote storage on premises")
            )
    solution = at(file.value, "system_under_test", "solution")
    return Description(
        errors=tuple(errors),
        gaps=tuple(gaps),
        name=text(at(solution, "submission_name")),
        benchmark_api=word(at(solution, "architecture", "benchmark_API")),
        product_api=word(at(solution, "architecture", "product_API")),
        simultaneous_write=flag(at(solution, "capabilities", "simultaneous_write")),
        simultaneous_read=flag(at(solution, "capabilities", "simultaneous_read")),
        remap_seconds=number(at(solution, "capabilities", "remap_time_in_seconds")),
    )


def _problem(kind: str, message: str, found: Any) -> str:
    if kind == "missing":
        return "is missing"
    if kind == "extra_forbidden":
        return "is an unknown key"
    if found is None:
        return "is empty"
    if kind == "model_type":
        return "should hold keys and values"
    return message.partition(" ")[2] + ("" if isinstance(found, dict | list) else f", and is {found!r:.60}")


def _conflicts(system: _System) -> Iterator[tuple[Location, str]]:
    """What is wrong between fields that are each valid."""
    architecture, able = system.solution.architecture, system.solution.capabilities
    is_local, on_premises = architecture.storage_location == "local", system.deployment == "onprem"
    if (architecture.client_footprint == "n/a") != (architecture.client_installation == "n/a"):
        yield ("solution", "architecture"), "must have n/a in both client fields, or in neither"
    if (able.remap_time_in_seconds == 0) != (able.simultaneous_write and able.simultaneous_read):
        yield (
            ("solution", "capabilities", "remap_time_in_seconds"),
            "must be 0 if both simultaneous flags are true, and above 0 if not",
        )
    for group, nodes in (("product_nodes", system.product_nodes), ("clients", system.clients)):
        for index, node in enumerate(nodes or ()):
            yield from _housing((group, index, "chassis"), node.chassis, on_premises)
            yield from _ports((group, index, "networking"), node.networking or [])
            if not (is_local or node.networking):
                yield (group, index, "networking"), "is required unless the storage is local"
    switches = system.product_switches or []
    if switches and (is_local or not on_premises):
        yield ("product_switches",), f"is not allowed {'for local storage' if is_local else 'in a cloud'}"
    for index, switch in enumerate(switches):
        yield from _housing(("product_switches", index), switch, on_premises=True)
        yield from _ports(("product_switches", index, "ports"), switch.ports)
    if system.rack_power_supplies and not on_premises:
        yield ("rack_power_supplies",), "is not allowed in a cloud"
    for index, power in enumerate(system.rack_power_supplies or ()):
        yield from _supplies(("rack_power_supplies", index), power)
    units = sum((node.chassis.rack_units or 0) * node.quantity for node in system.product_nodes or ())
    units += sum(switch.rack_units * switch.unit_count for switch in switches)
    if system.total_rack_units is None:
        if on_premises:
            yield ("total_rack_units",), "is required on premises"
    elif system.total_rack_units != units and (system.product_nodes or is_local or not on_premises):
        yield (
            ("total_rack_units",),
            f"is {system.total_rack_units}, but product nodes and switches take {units}",
        )


def _housing(place: Location, unit: _Chassis | _Switch, on_premises: bool) -> Iterator[tuple[Location, str]]:
    for name, value in (("rack_units", unit.rack_units), ("power", unit.power)):
        if on_premises != (value is not None):
            yield (*place, name), "is required on premises" if on_premises else "is not allowed in a cloud"
    if unit.power:
        yield from _supplies((*place, "power"), unit.power)


def _supplies(place: Location, power: _Power) -> Iterator[tuple[Location, str]]:
    installed = sum(supply.unit_count for supply in power.psus_configured)
    if power.min_psus_active > installed:
        yield (*place, "min_psus_active"), f"is more than the {installed} supplies that are configured"


def _ports(place: Location, ports: list[_Port]) -> Iterator[tuple[Location, str]]:
    for index, port in enumerate(ports):
        if port.state == "up" and not (port.speed and port.traffic):
            yield (*place, index), "is up, and so needs a speed and its traffic"
