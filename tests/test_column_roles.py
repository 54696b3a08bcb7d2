"""Column roles and ID spaces, in text, Parquet and in-memory tables."""

import re
import shlex

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from raw_graphs import read_back, run
from support import part_bytes, run_cli

import daskpart
from daskpart import InputError

# IDs 1 and 2 occur in both columns, and one row has the same ID twice.
SOURCES, DESTINATIONS = [1, 1, 2, 3], [1, 2, 1, 2]
PAIRS = list(zip(SOURCES, DESTINATIONS, strict=True))
FLAGS = ("--parts", 2, "--method", "random", "--overwrite")
FORMATS = ("csv", "parquet", "pandas")


def build_frame(header, source, destination):
    """Return a table with `PAIRS` in two of its columns, and unrelated integers in the others."""
    columns = {
        name: [100 * (index + 1) + offset for offset in (7, 3, 7, 5)] for index, name in enumerate(header.split(","))
    }
    return pd.DataFrame(columns | {source: SOURCES, destination: DESTINATIONS})


def write_table(frame, path, file_format):
    path.parent.mkdir(parents=True, exist_ok=True)
    if file_format == "pandas":
        return frame
    path = path.with_suffix(f".{file_format}")
    getattr(frame, f"to_{file_format}")(path, index=False)
    return path


def parse_readings(message):
    """Return the keyword options of each reading that an error offers."""
    readings = re.search(r"Select the reading with (.*?)\.( To set|$)", message.strip())[1].split(" or ")
    arguments = map(shlex.split, readings)
    return [{key[2:].replace("-", "_"): value for key, value in zip(a[::2], a[1::2], strict=True)} for a in arguments]


def get_readings(source, out, **options):
    with pytest.raises(InputError, match="Select the reading") as error:
        run(source, out, 1, **options)
    return parse_readings(str(error.value))


ONE_SPACE_HEADERS = """
    follower,followee id_1,id_2 citing,cited user_a,user_b user_id,friend_id parent,child a,b x,y i,j s,t n1,n2
    citing_paper_id,cited_paper_id sender,receiver payer,payee caller_id,callee_id employee_id,manager_id
    Person1Id,Person2Id from_user,to_user fromuserid,touserid user1,user2 userA,userB author,coauthor node,neighbor
    winner_id,loser_id home_team,away_team protein1,protein2 gene_a,gene_b numeric_id_1,numeric_id_2 origin,dest
    paper_id,reference_id page,link user,follows user_id,target_id user_id,target_user_id comment_id,parent_id
    start_station_id,end_station_id src_ip,dst_ip left,right txId1,txId2 nameOrig,nameDest rater,ratee buyer,seller
    product_id,related_product_id SOURCE_SUBREDDIT,TARGET_SUBREDDIT package,dependency uid1,uid2 trustor,trustee
    follower_id,user_id category,subcategory :START_ID,:END_ID id,parent_id mentor,student page_id_from,page_id_to
    reporter_user_id,reported_user_id pre_root_id,post_root_id PULocationID,DOLocationID winner_team,loser_team
    account_id,counterparty_id tweet_id,retweet_id drug1_id,drug2_id _c0,_c1 V1,V2 start,end doc_a,doc_b
    user_id,referred_by account,transfer_to init_node,term_node row,col row_idx,col_idx begin,end
    requester_id,addressee_id attacker_id,defender_id team_id,opponent_id item_id,also_bought_id crate_id,depends_on
    from_cluster,to_cluster block,next_block tweet_id,in_reply_to_status_id id_origen,id_destino anchor_id,positive_id
""".split()  # noqa: SIM905
TWO_SPACE_HEADERS = """
    userId,movieId readerId,bookId user,item user_id,item_id uid,iid userid,itemid customer,product author,paper
    chef_id,dish_id reviewerID,asin User-ID,ISBN drug,disease actor,movie student,course src_user,dst_item
    Person.id,Post.id :START_ID(Person),:END_ID(Forum) user_id_enc,item_id_enc user_id,user_group_id owner_id,repo_id
    customer_id,seller_id user,anime employer,employee hero,comic playlist_id,track_id u,i follower_id,topic_id
    user_name,item_name user_idx,item_idx visitorid,itemid product_id,product_category_id doctor,patient drug,target
    parent_asin,user_id sender_id,message_id user_id,parent_asin member_id,partner_store_id
""".split()  # noqa: SIM905


@pytest.mark.parametrize("header", ONE_SPACE_HEADERS)
def test_two_roles_of_one_kind_share_an_id_space(tmp_path, header):
    graph = run(build_frame(header, *header.split(",")), tmp_path / "out", 1)
    assert graph.pairs() == PAIRS and graph.ids() == [1, 2, 3]


@pytest.mark.parametrize("header", TWO_SPACE_HEADERS)
def test_two_kinds_of_node_are_not_merged(tmp_path, header):
    frame = build_frame(header, *header.split(","))
    two_types, _ = get_readings(frame, tmp_path / "out")
    graph = run(frame, tmp_path / "out", 1, **two_types)
    assert [graph.ids(ntype) for ntype in two_types.values()] == [[1, 2, 3], [1, 2]]
    assert graph.pairs((two_types["src_type"], "_E", two_types["dst_type"])) == PAIRS


@pytest.mark.parametrize("file_format", [*FORMATS, "dask"])
def test_an_overlap_in_the_last_row_is_found(tmp_path, file_format):
    frame = pd.DataFrame({"userId": range(3000), "movieId": [*range(5000, 7999), 7], "rating": 2.5})

    def write(rows):
        return dd.from_pandas(rows, 2) if file_format == "dask" else write_table(rows, tmp_path / "e", file_format)

    _, one_space = get_readings(write(frame), tmp_path / "out")
    assert len(run(write(frame), tmp_path / "out", 1, **one_space).ids()) == 5999
    # Disjoint IDs merge no nodes, so they need no option.
    assert len(run(write(frame[:-1]), tmp_path / "out", 1).ids()) == 5998


def test_one_space_by_option_gives_the_bytes_of_an_untyped_graph(tmp_path):
    run(build_frame("src,dst", "src", "dst"), tmp_path / "expected")
    run(build_frame("user,item", "user", "item"), tmp_path / "actual", src_type="_N", dst_type="_N")
    assert part_bytes(tmp_path / "actual") == part_bytes(tmp_path / "expected")


def test_values_decide_between_unknown_names(tmp_path):
    ring = pd.DataFrame({"thrower": [1, 2, 3], "catcher": [2, 3, 1]})
    assert run(ring, tmp_path / "out").ids() == [1, 2, 3]
    assert run(pd.DataFrame({"city": ["a", "a"], "twin": ["a", "b"]}), tmp_path / "out").ids() == ["a", "b"]
    assert get_readings(pd.DataFrame({"user": ["jazz", "ann"], "tag": ["pop", "jazz"]}), tmp_path / "out")


def test_many_edges_without_a_self_loop_outweigh_unknown_names(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 30, (400, 2)), columns=["infector_id", "case_id"])
    assert "src_type" in get_readings(frame, tmp_path / "out")[0]
    assert len(run(frame.query("infector_id != case_id"), tmp_path / "out", 1).ids()) == 30


def test_unknown_names_are_checked_for_digit_strings_only(tmp_path):
    frame = build_frame("user,wine", "user", "wine").astype(str)
    assert get_readings(frame, tmp_path / "out")[0] == {"src_type": "user", "dst_type": "wine"}
    frame = build_frame("chef_id,cook_id", "chef_id", "cook_id").map("person {}".format)
    assert len(run(frame, tmp_path / "out", 1).ids()) == 3


def test_two_columns_of_one_direction_are_not_the_endpoints(tmp_path):
    frame = build_frame("orig_h,orig_p,resp_h,resp_p", "orig_h", "resp_h")
    assert get_readings(frame, tmp_path / "out")
    assert run(frame, tmp_path / "out", src_column=0, dst_column=2, src_type="_N", dst_type="_N").pairs() == PAIRS


def test_ten_digit_ids_are_not_times(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).integers([1.1e9, 1.1e9, 0, 0], [1.9e9, 1.9e9, 900, 900], (30, 4)))
    assert run(frame, tmp_path / "out", 1).pairs() == list(zip(frame[0], frame[1], strict=True))


def build_ratings(item_count):
    return pd.DataFrame(np.random.default_rng(0).integers([1, 1, 1, 8e8], [21, item_count + 1, 6, 9e8], (500, 4)))


@pytest.mark.parametrize("separator", ["\t", "::", None])
def test_ratings_without_a_header_are_not_merged(tmp_path, separator):
    source, options = build_ratings(50), {}
    if separator is not None:
        np.savetxt(tmp_path / "e.dat", source, "%d", separator)
        source = tmp_path / "e.dat"
    if separator == "::":
        with pytest.raises(InputError, match="--separator : --no-header --src-column 0 --dst-column 2"):
            run(source, tmp_path / "out")
        options = {"separator": ":", "header": False, "src_column": 0, "dst_column": 2}
    graph = run(source, tmp_path / "out", 1, **options, **get_readings(source, tmp_path / "out", **options)[0])
    assert (len(graph.ids("user")), len(graph.ids("item"))) == (20, 50)


def test_ratings_among_one_set_of_nodes_need_no_option(tmp_path):
    assert len(run(build_ratings(20), tmp_path / "out", 1).ids()) == 20


@pytest.mark.parametrize("first_line", ["# user,item,a,b", "user_id,item_id,list_of_features"])
def test_names_in_a_comment_or_a_short_header_suggest_two_types(tmp_path, first_line):
    (source := tmp_path / "e.csv").write_text(first_line + "".join(f"\n{a},{b},0.5,0.25" for a, b in PAIRS))
    two_types, _ = get_readings(source, tmp_path / "out")
    assert run(source, tmp_path / "out", **two_types).pairs(("user", "_E", "item")) == PAIRS


def test_other_options_do_not_declare_one_id_space(tmp_path):
    frame = build_frame("user_id,item_id,rel", "user_id", "item_id")
    columns = {"src_column": "user_id", "dst_column": "item_id"}
    for options in (columns, {"num_nodes": 4}, {"node_table": pd.DataFrame({"id": [1, 2, 3]})}):
        assert "src_type" in get_readings(frame, tmp_path / "out", **options)[0]
    named_file = write_table(build_frame("src,dst", "src", "dst"), tmp_path / "user__buys__item", "parquet")
    assert get_readings(named_file, tmp_path / "out")[0] == {"src_type": "user", "dst_type": "item"}


@pytest.mark.parametrize("file_format", FORMATS)
@pytest.mark.parametrize(
    ("header", "source", "destination"),
    [
        ("citing,cited,weight", "citing", "cited"),
        ("id,a,b", "a", "b"),
        ("timestamp,source,target", "source", "target"),
        ("to_user,from_user", "from_user", "to_user"),
        ("sent_at,from_address,to_address,amount", "from_address", "to_address"),
        ("from,to,target", "from", "to"),
        ("source,from_id,to_id", "from_id", "to_id"),
        ("user_a,user_b,source_country,target_country", "user_a", "user_b"),
        ("user_id,friend_id,source", "user_id", "friend_id"),
        ("tx_hash,nonce,block_number,from,to", "from", "to"),
        ("from,to,user_id,item_id", "from", "to"),
        ("user_id,item_id,src,dst", "src", "dst"),
        ("src_port,dst_port,src_ip,dst_ip", "src_ip", "dst_ip"),
        ("a,b,f1,f2", "a", "b"),
        ("origin_port,destination_port,tons", "origin_port", "destination_port"),
        ("package,depends_on,kind", "package", "depends_on"),
        ("valid_from,valid_to,from_user,to_user", "from_user", "to_user"),
    ],
)
def test_unambiguous_columns_need_no_option(tmp_path, file_format, header, source, destination):
    table = write_table(build_frame(header, source, destination), tmp_path / "e", file_format)
    assert run(table, tmp_path / "out", 1).pairs() == PAIRS


@pytest.mark.parametrize("file_format", FORMATS)
@pytest.mark.parametrize(
    ("header", "source", "destination"),
    [
        ("timestamp,sender,receiver", "sender", "receiver"),
        ("madeOn,Member1Id,Member2Id", "Member1Id", "Member2Id"),
        ("txn_id,payer,payee,amount", "payer", "payee"),
        ("order_id,user_id,item_id", "user_id", "item_id"),
        ("t,i,j", "i", "j"),
        ("weight,foo,bar", "foo", "bar"),
        ("user,rating,item", "user", "item"),
        ("follower,n,followee", "follower", "followee"),
        ("season,league,winner,loser", "winner", "loser"),
        ("user_id,item_id,from,to", "user_id", "item_id"),
        ("user_a,user_b,source,target", "user_a", "user_b"),
        ("id,parent_id,depth", "id", "parent_id"),
        ("user_id,user_name,friend_id", "user_id", "friend_id"),
    ],
)
def test_contradicted_positions_offer_both_readings(tmp_path, file_format, header, source, destination):
    table = write_table(build_frame(header, source, destination), tmp_path / "e", file_format)
    readings = get_readings(table, tmp_path / "out")
    assert readings[0] == {"src_column": source, "dst_column": destination} and len(readings) == 2
    assert run(table, tmp_path / "out", 1, src_type="_N", dst_type="_N", **readings[0]).pairs() == PAIRS


def build_rows(first_column):
    ends = np.random.default_rng(0).integers(0, 10**6, (2, len(first_column)))
    return pd.DataFrame({"0": first_column, "1": ends[0], "2": ends[1]})


@pytest.mark.parametrize("file_format", FORMATS)
@pytest.mark.parametrize(
    "frame",
    [
        build_rows(range(1_700_000_000, 1_700_000_030, 3)),
        build_rows(["2024-05-06 07:08:09"] * 3),
        build_rows(range(50)),
        pd.DataFrame({"0": [20, 20, 40, 60], "1": [1, 2, 3, 1], "2": [2, 3, 1, 3]}),
    ],
    ids=["Unix time", "ISO time", "row counter", "time step"],
)
def test_values_contradict_an_unnamed_first_column(tmp_path, file_format, frame):
    table, options = write_table(frame, tmp_path / "e", file_format), {}
    if file_format == "csv":
        frame.to_csv(table, header=False, index=False)
        options = {"header": False}
    reading = get_readings(table, tmp_path / "out", **options)[0]
    assert run(table, tmp_path / "out", 1, **reading, **options).pairs() == list(
        zip(frame["1"], frame["2"], strict=True)
    )


@pytest.mark.parametrize("file_format", ["csv", "parquet"])
@pytest.mark.parametrize(("entity_count", "relation_count", "row_count"), [(8, 2, 12), (5000, 200, 20_000)])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_integer_triples_name_the_relation_option(
    tmp_path, file_format, entity_count, relation_count, row_count, is_sorted
):
    triples = np.random.default_rng(1).integers(0, [entity_count, relation_count, entity_count], (row_count, 3))
    frame = pd.DataFrame(sorted(triples.tolist()) if is_sorted else triples, columns=["_c0", "_c1", "_c2"])
    table = write_table(frame, tmp_path / "e", file_format)
    if file_format == "csv":
        frame.to_csv(table, header=False, index=False, sep="\t")
    assert get_readings(table, tmp_path / "out") == [{"relation_column": "1"}, {"dst_column": "1"}]
    assert len(run(table, tmp_path / "out", 1, dst_column=np.int64(1)).pairs()) == row_count
    graph = run(table, tmp_path / "out", 1, relation_column="1")
    assert graph.pairs(("_N", "1", "_N")) == [(head, tail) for head, relation, tail in frame.values if relation == 1]


def test_word_triples_under_unknown_names_are_not_edges(tmp_path):
    frame = pd.DataFrame({"foo": list("abca"), "bar": ["is", "has", "is", "is"], "baz": list("bcac")})
    reading = get_readings(frame, tmp_path / "out")[0]
    assert run(frame, tmp_path / "out", **reading).pairs(("_N", "has", "_N")) == [("b", "c")]


@pytest.mark.parametrize("weights", [(1, 6), (1, 250), (1, 10**5), (1_600_000_000, 1_700_000_000)])
@pytest.mark.parametrize("sort_column", [None, 0, 1, 2])
@pytest.mark.parametrize(("node_count", "row_count"), [(10, 30), (200, 8000), (10**5, 8000)])
def test_weighted_edges_without_a_header_need_no_option(tmp_path, weights, sort_column, node_count, row_count):
    rows = np.random.default_rng(2).integers([0, 0, weights[0]], [node_count, node_count, weights[1]], (row_count, 3))
    rows = rows if sort_column is None else rows[np.argsort(rows[:, sort_column], kind="stable")]
    np.savetxt(tmp_path / "e.txt", rows, "%d")
    assert len(daskpart.assign(tmp_path / "e.txt", 1, method="random").owner) == len(np.unique(rows[:, :2]))


@pytest.mark.parametrize("file_format", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("etype", "header", "source", "destination"),
    [
        ("user__buys__item", "item_id,user_id", "user_id", "item_id"),
        ("user__buys__item", "order_id,user_id,item_id", "user_id", "item_id"),
        ("user__buys__item", "user_id,item_id,from,to", "user_id", "item_id"),
        ("users__buy__items", "item_price,ItemID,user_name,UserID", "UserID", "ItemID"),
        ("user__buys__item", "product,user", "user", "product"),
        ("user__buys__item", "src,dst,item", "src", "dst"),
        ("person__knows__person", "creationDate,Person1Id,Person2Id", "Person1Id", "Person2Id"),
        ("user__follows__user", "follower_id,user_id", "follower_id", "user_id"),
        ("movie__in__year", "year,movie", "movie", "year"),
        ("user__joins__user_group", "user_group_id,user_id", "user_id", "user_group_id"),
    ],
)
def test_type_names_select_the_endpoints(tmp_path, file_format, etype, header, source, destination):
    write_table(build_frame(header, source, destination), tmp_path / "g/edges" / etype, file_format)
    assert run(tmp_path / "g", tmp_path / "out", 1).pairs(tuple(etype.split("__"))) == PAIRS


def test_one_type_name_leaves_two_other_id_columns_open(tmp_path):
    frame = build_frame("order_id,user_id,product_id", "user_id", "product_id")
    source = {"edges": {("user", "buys", "item"): frame}}
    assert {"src_column": "user_id", "dst_column": "product_id"} in get_readings(source, tmp_path / "out")


@pytest.mark.parametrize("header", ["follower,followee,n", "follower,followee", "a,b,w"])
def test_a_hive_partition_column_has_no_position(tmp_path, header):
    source, destination = header.split(",")[:2]
    build_frame(header, source, destination).to_parquet(tmp_path / "e", partition_cols=[source])
    reading = get_readings(tmp_path / "e", tmp_path / "out")[0]
    assert reading == {"src_column": source, "dst_column": destination}
    assert run(tmp_path / "e", tmp_path / "out", **reading).pairs() == PAIRS


@pytest.mark.parametrize(("header", "partition"), [("src,dst,n", "src"), ("follower,followee,country", "country")])
def test_hive_partitions_beside_named_endpoints_need_no_option(tmp_path, header, partition):
    build_frame(header, *header.split(",")[:2]).to_parquet(tmp_path / "e", partition_cols=[partition])
    assert sorted(run(tmp_path / "e", tmp_path / "out").pairs()) == PAIRS


def test_a_validity_period_is_not_a_pair_of_endpoints(tmp_path):
    (tmp_path / "e.csv").write_text("from,to,a,b\n2020-01-01,2021-01-01,1,2\n")
    assert get_readings(tmp_path / "e.csv", tmp_path / "out")[0] == {"src_column": "a", "dst_column": "b"}


@pytest.mark.parametrize("header", ["node,user_id", "year,screen_id"])
def test_a_node_table_with_two_possible_ids_offers_both(tmp_path, header):
    first, second = header.split(",")
    nodes = {"user": pd.DataFrame({first: [1, 2, 3], second: [3, 1, 2]})}
    source = {"nodes": nodes, "edges": {("user", "knows", "user"): (SOURCES, DESTINATIONS)}}
    assert get_readings(source, tmp_path / "out") == [{"id_column": second}, {"id_column": first}]
    assert run(source, tmp_path / "out", id_column=second).ids("user") == [3, 1, 2]


def test_repeated_column_names_in_a_table_are_rejected():
    with pytest.raises(InputError, match="two columns of one name"):
        daskpart.read_graph(pa.table([[1], [2]], names=["user", "user"]))


def test_errors_for_a_toml_entry_name_its_keys(tmp_path):
    write_table(build_frame("time,user,item", "user", "item"), tmp_path / "e", "csv")
    (source := tmp_path / "g.toml").write_text('[[edges]]\npath = "e.csv"\n')
    for _ in ("columns", "types"):
        with pytest.raises(InputError) as error:
            daskpart.read_graph(source)
        keys = re.search(r"Select the reading with (.*?) or ", str(error.value))[1]
        source.write_text(source.read_text() + keys.replace(", ", "\n") + "\n")
    assert run(source, tmp_path / "out").pairs(("user", "_E", "item")) == PAIRS


TYPES = {"src_type": "user", "dst_type": "item"}
TYPE_FLAGS = ("--src-type", "user", "--dst-type", "item")


@pytest.fixture
def ratings(tmp_path):
    (path := tmp_path / "ratings.csv").write_text("Shop export\nitem;user;kind\n1;1;a\n2;1;b\n1;2;a\n2;3;a\n")
    return path


def test_types_work_with_every_command(tmp_path, ratings):
    flags, out = (*TYPE_FLAGS, "--relation-column", "kind", "--add-reverse"), tmp_path / "out"
    assert run_cli("partition", ratings, out, *FLAGS, *flags).exit_code == 0
    graph = read_back(out)
    assert graph.pairs(("user", "b", "item")) == [(1, 2)] and graph.pairs(("item", "rev_b", "user")) == [(2, 1)]
    assert run_cli("verify", out, "--source", ratings).exit_code == 0
    assert "5 nodes assigned" in run_cli("assign", ratings, tmp_path / "owners", *FLAGS, *flags).stdout
    assert (tmp_path / "owners/item.txt").read_text().count("\n") == 2
    assert run_cli("chunk", ratings, tmp_path / "chunks", "--chunks", 1, *flags).exit_code == 0
    assert daskpart.read_graph(tmp_path / "chunks").ntypes == ("user", "item")
    assert pq.read_table(tmp_path / "chunks/raw_id_mappings/user")["orig"].to_pylist() == [1, 2, 3]
    dry_run = run_cli("partition", ratings, tmp_path / "unwritten", *FLAGS, *flags, "--dry-run")
    assert "edges user:*:item: source 'user'" in dry_run.stdout and not (tmp_path / "unwritten").exists()


def test_types_work_with_node_tables_and_counts(tmp_path, ratings):
    items, users = pd.DataFrame({"id": [2, 1, 9]}), pd.DataFrame({"user_id": [3, 2, 1, 8]})
    graph = run(
        ratings, tmp_path / "out", node_table=write_table(items, tmp_path / "items", "csv"), num_nodes=5, **TYPES
    )
    assert (graph.ids("user"), graph.ids("item")) == ([0, 1, 2, 3, 4], [2, 1, 9])
    assert run(ratings, tmp_path / "out", node_table=users, **TYPES).ids("user") == [3, 2, 1, 8]
    assert run(ratings, tmp_path / "out", node_table=items, src_type="n", dst_type="n", drop_dangling=True).ids(
        "n"
    ) == [2, 1, 9]
    for name, frame in {"edges": build_frame("a,b", "a", "b"), "nodes/items": items, "nodes/user": users}.items():
        write_table(frame, tmp_path / "g" / name, "csv")
    for source in (tmp_path / "g", {"edges": ratings, "nodes": {"item": items, "user": users}}):
        graph = run(source, tmp_path / "out", **TYPES)
        assert (graph.ids("user"), graph.ids("item")) == ([3, 2, 1, 8], [2, 1, 9])


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (([1], [2]), {"src_type": "user"}, "both --src-type and --dst-type"),
        (([1], [2]), {"src_type": "", "dst_type": "a"}, "--src-type must be the name"),
        (([1], [2]), {**TYPES, "num_nodes": np.int32(5)}, "'count' in a TOML file"),
        (([1], [2]), {**TYPES, "node_table": {"id": [1]}}, "Name its file or its ID column"),
        (([1], [2]), {"src_column": np.int8(-1)}, "--src-column must be"),
        ({"edges": {("a", "r", "b"): ([1], [2])}}, TYPES, "--src-type does not apply"),
    ],
)
def test_invalid_type_options_are_rejected(source, options, message):
    with pytest.raises(InputError, match=message):
        daskpart.read_graph(source, **options)


def test_numpy_integers_are_recorded_as_integers(tmp_path):
    (source := tmp_path / "e.txt").write_text("9 9 9\n0 1\n1 2\n")
    options = {"skip_lines": 1, "src_column": 1, "dst_column": 0, "num_nodes": 4}
    graph = run(source, tmp_path / "out", np.int64(2), **{name: np.int64(value) for name, value in options.items()})
    assert graph.pairs() == [(1, 0), (2, 1)] and daskpart.verify(tmp_path / "out", source).num_nodes == 4


def test_every_summary_states_how_the_input_was_read(tmp_path, ratings):
    expected = (
        "edges user:_E:item: source 'user', destination 'item'; attributes 'kind'; "
        "text with a header, separator semicolon; skipped as titles: ratings.csv line 1 ('Shop export')"
    )
    arguments = (ratings, tmp_path / "out", "--parts", 2, "--method", "random", "--quiet", *TYPE_FLAGS)
    assert expected in run_cli("partition", *arguments).stdout
    assert expected in run_cli("assign", ratings, tmp_path / "owners", *arguments[2:]).stdout
    assert daskpart.verify(tmp_path / "out").input_description == (expected, "nodes user, item: the distinct endpoints")
    (source := tmp_path / "e.txt").write_text("1 2 5\n")
    summary = str(daskpart.partition(source, tmp_path / "untyped", 1, method="random", format="dgl"))
    assert "source 'column_0', destination 'column_1' (by position); one ID space" in summary
    assert "text with no header, separator space" in summary


@pytest.mark.parametrize("step", ["daskpart.api.write_parts", "daskpart.storage.output.OutputFolder._swap"])
def test_a_resumed_job_states_how_the_input_was_read(tmp_path, ratings, monkeypatch, step):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    def partition():
        return daskpart.partition(ratings, tmp_path / "out", 2, method="random", **TYPES)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(step, interrupt)
        partition()
    monkeypatch.delattr("daskpart.sources.tables.graph.ingest")  # The resumed job must not read the text again.
    assert "source 'user', destination 'item'" in str(partition())


@pytest.mark.parametrize("name", ["cora.cites", "fb15k-237.valid.txt", "soc-Slashdot0902.txt.gz"])
def test_published_files_need_no_option(graphs, name):
    counts = {"cora.cites": 2708, "fb15k-237.valid.txt": 9809, "soc-Slashdot0902.txt.gz": 82_168}
    assert len(daskpart.assign(graphs / "raw" / name, 1, method="random").owner) == counts[name]
