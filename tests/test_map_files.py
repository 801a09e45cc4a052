import json

import pytest

import tom

ARENA = "type octile\nheight 3\nwidth 4\nmap\n.G@O\nS.TW\n....\n"
ROWS = ("..##", "..##", "....")
GOALS = {"gate": [2, 3]}


@pytest.fixture
def write(tmp_path):
    def write(content, name="arena.map", encoding="utf-8"):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode(encoding))
        return path

    return write


def study(*maps, goals=GOALS):
    worlds = [{"id": f"w{n}", "map": name, "goals": goals} for n, name in enumerate(maps)]
    return {"worlds": worlds, "trials": [{"id": "t", "world": "w0", "path": [[0, 0], [1, 0]]}]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        ARENA,
        ARENA.strip(),
        ARENA.replace("\n", "\r\n"),
        ARENA.replace("\n", "\r"),
        ARENA.replace("\n", " \n\n"),
        ARENA.swapcase(),
        "\nWidth\t4\n height  3\nMap\n" + ARENA.partition("map\n")[2],
    ],
)
def test_every_letter_however_the_file_was_saved(write, text, encoding):
    assert tom.load_map(write(text, encoding=encoding)) == ROWS


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("map\n", "", "begins with the lines"),
        ("height 3\n", "", "one line 'height N'"),
        ("width 4", "width 4\nwidth 5", "one line 'width N'"),
        ("width 4", "width 0", "one line 'width N'"),
        ("height 3", "height 4", "the height is 4, but there are 3 rows"),
        ("height 3", "height 2", "the height is 2, but there are more rows"),
        ("S.TW", "S.T", "row 1 has 3 cells, but the width is 4"),
        ("S.TW", "S.XW", "row 1 holds 'X'"),
        ("octile", "hex", "hexagons"),
        ("height 3", "height 3000000000", "the limit is 2,000,000"),
    ],
)
def test_a_bad_map_is_named(write, old, new, message):
    with pytest.raises(tom.InputError, match=f"arena.map: .*{message}"):
        tom.load_map(write(ARENA.replace(old, new)))


def test_worlds_share_the_map_that_they_name_and_are_saved_without_it(write, tmp_path):
    arena = write(ARENA, "maps/Arena.MAP")
    loaded = tom.load_study(write(study("../maps/Arena.MAP", "../maps/Arena.MAP"), "studies/s.json"))
    assert loaded.worlds["w0"].map is loaded.worlds["w1"].map
    loaded.save(tmp_path / "copy.json")
    arena.unlink()
    assert [world.map for world in tom.load_study(tmp_path / "copy.json").worlds.values()] == [ROWS, ROWS]
    with pytest.raises(tom.InputError, match=r"s.json: world 'w0': .*Arena.MAP: there is no such file"):
        tom.load_study(tmp_path / "studies/s.json")


def test_python_is_told_how_to_read_a_map(write):
    for name in ("arena.map", write(ARENA)):
        with pytest.raises(tom.InputError, match=r"give tom.load_map\(path\)"):
            tom.World(map=name, goals=GOALS)


def test_the_largest_benchmark_maps_fit_with_twenty_goals(write):
    write("type octile\nheight 1104\nwidth 1260\nmap\n" + ("." * 1260 + "\n") * 1104)
    goals = {f"g{n}": [1103, n] for n in range(20)}
    assert tom.load_study(write(study("arena.map", goals=goals), "s.json")).worlds["w0"].size == 1104 * 1260
