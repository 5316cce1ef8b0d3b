"""The graph programs on data frames, beside NetworkX."""

import math

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import newt


@pytest.mark.parametrize("undirected", [True, False])
def test_the_answers_are_those_of_networkx(sandbox, undirected):
    random = np.random.default_rng(int(undirected))
    names = np.array([f"v{number}" for number in range(300)]) if undirected else np.arange(300) * 3
    ends = names[(250 * random.random((2, 700)) ** 3).astype(int)]
    edges = pd.DataFrame({"source": ends[0], "target": ends[1], "km": random.random(700)})
    graph, source = nx.MultiGraph() if undirected else nx.MultiDiGraph(), names[1].item()
    graph.add_nodes_from(names.tolist())
    graph.add_weighted_edges_from(edges.itertuples(index=False))
    simple = nx.Graph(graph) if undirected else nx.DiGraph(graph)
    assert nx.number_of_selfloops(graph) and len(simple.edges) < len(edges) and nx.number_of_isolates(graph)

    def run(program, **options):
        options |= {"undirected" if undirected else "directed": True, "output_format": "parquet", "ranks": 3}
        newt.run(program, input=edges, vertices=pd.DataFrame({"id": names}), output=program, quiet=True, **options)
        return dict(pd.read_parquet(program).itertuples(index=False))

    unreached = dict.fromkeys(graph, math.inf)
    assert run("bfs", source=source) == unreached | nx.single_source_shortest_path_length(graph, source)
    assert run("sssp", source=source) == unreached | nx.single_source_dijkstra_path_length(graph, source)
    assert run("wcc") == {vertex: min(part) for part in nx.connected_components(nx.Graph(graph)) for vertex in part}
    assert run("pagerank") == pytest.approx(nx.pagerank(simple, weight=None, tol=1e-13, max_iter=999), abs=1e-8)
    if undirected:
        assert run("lcc") == pytest.approx(nx.clustering(simple))
