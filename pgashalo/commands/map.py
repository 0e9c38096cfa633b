"""Place tasks on a model of a machine, and report the modelled traffic."""

from __future__ import annotations

import argparse
import dataclasses
import json
import math
import re
import sys
import warnings
from typing import Any

from pgashalo import placement
from pgashalo.errors import Error
from pgashalo.files import check_writable
from pgashalo.placement._checks import extents
from pgashalo.placement.machine import SPECS
from pgashalo.placement.mapping import METHODS, check_room
from pgashalo.placement.rankfile import LAUNCHERS, host_names
from pgashalo.placement.recognition import stencil_on

JSON_VERSION = 1
ROWS = {
    "hop_bytes": "hop-bytes",
    "hops_per_byte": "hops per byte",
    "off_node_bytes": "bytes leaving nodes",
    "busiest_link_bytes": "bytes on the busiest link",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describe the command line."""
    tasks = parser.add_argument_group("tasks")
    source = tasks.add_mutually_exclusive_group(required=True).add_argument
    source("--stencil", metavar="AxBxC", help="a nearest-neighbour stencil, its tasks in C order")
    source("--graph", metavar="FILE", help="a Matrix Market file: the bytes from row to column")
    add = tasks.add_argument
    add("--pattern", action="store_true", help="count each of the matrix's entries as one byte")
    add("--periodic", metavar="1,1,0", help="whether the stencil wraps, or each axis (default: 1)")
    add("--bytes", metavar="N", help="a stencil message's size, or one an axis (default: 1)")

    add = parser.add_argument_group("machine").add_argument
    add("--machine", required=True, metavar="SPEC", help=SPECS)
    add("--ranks-per-node", "--ppn", default="1", metavar="N", help="or one a node, as 4,4,2")
    add("--nodes", metavar="LIST", help="the allocation, as 0-7,16 or n[01-08] (default: all)")
    add("--hosts", metavar="LIST", help="the names of all the network's nodes, in C order")
    add("--cyclic", action="store_true", help="the launcher deals ranks round-robin, not in blocks")

    add = parser.add_argument_group("mapping").add_argument
    add("--method", choices=METHODS, default="auto", help="default: auto, the best of all")
    add("--effort", type=float, default=1.0, help="scales the time for exchanges (default: 1)")
    add("--seed", type=int, default=0, help="for the random choices (default: 0)")

    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print the placement and the figures as JSON")
    add("--rankfile", "--rank-file", metavar="FILE", help="write the placement for a launcher")
    add("--launcher", choices=LAUNCHERS, default="mpich", help="the rank file's reader")
    add("--plot", metavar="FILE", help="draw the graph and its distances (PNG, SVG or PDF)")


def _listed(text: str, kind: type, option: str) -> Any:
    """One number, or a list of them separated by commas or by x."""
    try:
        values = [kind(word) for word in re.split("[x×,]", text.lower())]
    except ValueError:
        noun = "whole numbers" if kind is int else "numbers"
        raise Error(f"{option} takes {noun}, not {text!r}") from None
    return values if len(values) > 1 or option == "--stencil" else values[0]


def _machine(args: argparse.Namespace) -> placement.Machine:
    with warnings.catch_warnings(record=True) as remarks:
        warnings.simplefilter("always")
        machine = placement.Machine(
            args.machine,
            ranks_per_node=_listed(args.ranks_per_node, int, "--ranks-per-node"),
            nodes=args.nodes,
            hosts=args.hosts,
            cyclic=args.cyclic,
        )
    for remark in remarks:
        print(f"pgashalo: {remark.message}", file=sys.stderr)
    return machine


def _tasks(
    args: argparse.Namespace, machine: placement.Machine
) -> tuple[placement.Graph, placement.Stencil | None]:
    if args.graph is not None:
        if args.periodic or args.bytes:
            raise Error("--periodic and --bytes describe a --stencil, not a --graph")
        return placement.read_graph(args.graph, pattern=args.pattern), None
    if args.pattern:
        raise Error("--pattern describes a --graph, not a --stencil")
    shape = extents(_listed(args.stencil, int, "--stencil"), "--stencil")
    check_room(math.prod(shape), machine)
    periodic = _listed(args.periodic or "1", int, "--periodic")
    graph = placement.Graph.stencil(shape, periodic, _listed(args.bytes or "1", float, "--bytes"))
    return graph, stencil_on(graph, shape)


def _figures(traffic: placement.Traffic) -> dict[str, float]:
    figures = {**dataclasses.asdict(traffic), "hops_per_byte": traffic.hops_per_byte}
    return {key: int(value) if value.is_integer() else value for key, value in figures.items()}


def run(args: argparse.Namespace) -> int:
    """Map, write the files that were asked for, and print the result."""
    machine = _machine(args)
    graph, stencil = _tasks(args, machine)
    if args.rankfile:
        host_names(machine, machine.nodes)
    for path in filter(None, (args.rankfile, args.plot)):
        check_writable(path)
    result = placement.place(
        graph, machine, args.method, stencil=stencil, effort=args.effort, seed=args.seed
    )
    command = None
    if args.rankfile:
        command = placement.write_rank_file(machine, result.ranks, args.rankfile, args.launcher)
    if args.plot:
        placement.draw(graph, args.plot, machine, result)

    before, after, stencil = _figures(result.before), _figures(result.after), result.stencil
    if args.json:
        report = {
            "version": JSON_VERSION,
            "modelled": True,
            "machine": args.machine,
            "tasks": graph.tasks,
            "stencil": stencil and {"shape": stencil.shape, "periodic": stencil.periodic},
            "method": result.method,
            "launch": command,
            **after,
            "before": before,
            "after": after,
            "placement": machine.coords(result.ranks).tolist(),
            "ranks": result.ranks.tolist(),
        }
        print(json.dumps(report))
        return 0
    print(f"Tasks:   {graph.tasks}, {f'a {stencil}' if stencil else 'a general graph'}")
    print(f"Machine: {args.machine}, {machine.ranks} ranks on {len(machine.nodes)} nodes")
    print(f"Method:  {result.method}\n")
    print(f"{'Modelled, in each step':<26}{'launch order':>18}{'mapped':>18}")
    for key, label in ROWS.items():
        whole = key != "hops_per_byte" and all(x[key] % 1 == 0 for x in (before, after))
        print(
            f"{label:<26}" + "".join(f"{x[key]:>18,.{0 if whole else 3}f}" for x in (before, after))
        )
    if command:
        print(f"\nLaunch with: {command} PROGRAM")
    return 0
