"""What would keep an agent from being replayed safely."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic_ai import Agent
from pydantic_ai.durable_exec import BaseDurabilityCapability
from pydantic_ai.toolsets import (
    AbstractToolset,
    DynamicToolset,
    ExternalToolset,
    FunctionToolset,
    WrapperToolset,
)


class Fault(NamedTuple):
    message: str
    hint: str


def faults_of(agent: Any) -> Iterator[Fault]:
    if not isinstance(agent, Agent):
        yield Fault(
            f"its `agent` must be a pydantic_ai.Agent, not {_kind_of(agent)}.",
            "Set it to the instance, as in `agent = Agent(...)`. Run anything else from `answer`.",
        )
        return
    if engine := BaseDurabilityCapability.from_agent(agent):
        yield Fault(
            f"its agent already runs under {engine.engine_name}.",
            f"Remove {type(engine).__name__} from its capabilities: Unbroken adds its own.",
        )
        return
    leaves: list[AbstractToolset[Any]] = []
    for toolset in agent.toolsets:
        toolset.apply(leaves.append)
    leaves = [leaf for leaf in leaves if not isinstance(leaf, WrapperToolset)]
    for leaf in leaves:
        kind = type(leaf).__name__
        if isinstance(leaf, ExternalToolset):
            yield Fault(
                "its agent has an ExternalToolset, whose calls nobody would answer.",
                "Give it tools that run here, or ask the user with `run.ask`.",
            )
        elif not is_stored(leaf):
            yield Fault(
                f"the calls of its agent's {kind} cannot be stored, so a crash would repeat them.",
                'Wrap it: `DynamicToolset(lambda ctx: toolset, id="shop")`.',
            )
        elif leaf.id is None:
            yield Fault(
                f"its agent has a {kind} without an id, under which its calls would be stored.",
                f'Give it one, as in `{kind}(..., id="shop")` or `@agent.toolset(id="shop")`.',
            )
    for name, count in Counter(leaf.id for leaf in {id(leaf): leaf for leaf in leaves}.values()).items():
        if name and count > 1:
            yield Fault(f"two of its agent's toolsets have the id {name}.", "Give each its own.")


def _kind_of(value: Any) -> str:
    return f"the class {value.__name__}" if isinstance(value, type) else f"a {type(value).__name__}"


def is_stored(toolset: object) -> bool:
    """Whether its tools are of a kind that pydantic-ai hands to an engine.

    MCP's is known by its module, which cannot be imported without another extra.
    """
    modules = [kind.__module__ for kind in type(toolset).__mro__]
    if isinstance(toolset, WrapperToolset):
        return modules[0].startswith("pydantic_ai.")  # another wrapper may have tools of its own
    return isinstance(toolset, FunctionToolset | DynamicToolset) or "pydantic_ai.mcp" in modules
