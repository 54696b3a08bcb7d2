"""The vocabulary of column names. It classifies names only; `column_roles` assigns the roles."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from daskpart.graph.masks import normalize_name


def parse_word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SUFFIXES = ("", "id", "node", "nodeid", "nid", "idx", "index", "intid", "vertex", "vertexid", "entity")
_DESTINATION_STEMS = ("dst", "dest", "destination", "target", "tgt")
_STEM_PAIRS = (
    *((source, destination) for source in ("src", "source") for destination in _DESTINATION_STEMS),
    ("from", "to"),
    ("head", "tail"),
)
# Normalized (source, destination) names, in order of precedence. `start` and `end` alone are more often times.
ENDPOINT_PAIRS = (
    *((source + suffix, destination + suffix) for source, destination in _STEM_PAIRS for suffix in _SUFFIXES),
    *(("startid", "endid"), ("startnode", "endnode"), ("subject", "object")),
    *(("node1", "node2"), ("id1", "id2"), ("entity1", "entity2"), ("u", "v")),
)
SOURCE = tuple(dict.fromkeys(source for source, _ in ENDPOINT_PAIRS))
DESTINATION = tuple(dict.fromkeys(destination for _, destination in ENDPOINT_PAIRS))
# Endpoint names that are also used for validity periods, provenance, labels and coordinates.
POLYSEMOUS = parse_word_set("from to source target destination subject object head tail u v id1 id2")
NODE_ID = ("id", "nodeid", "nid", "node", "vertexid", "vertex", "nodeidx", "rawid", "entity", "entityid")
RELATION = ("relation", "rel", "predicate")
EDGE_ID = ("id", "eid", "edgeid", "index")
PART = ("part", "partition", "owner", "partid", "partitionid")
_TRIPLES = (("h", "r", "t"), ("s", "p", "o"), ("s", "r", "o"))  # Alone, these letters could mean anything.

_SOURCE_WORDS = parse_word_set("src source from head start origin orig begin origen origem von quelle")
_DESTINATION_WORDS = parse_word_set("dst dest destination target tgt trg to tail end sink destino nach ziel")
_ID_WORDS = parse_word_set("id ids idx index key uuid guid nid pk node vertex entity")
# These say how a node is identified, as in `user_name`, but do not make a column an ID by themselves.
_IDENTIFIER_WORDS = parse_word_set("name code no num number nr symbol title int raw by")

_TIME_WORDS = parse_word_set(
    "time timestamp ts date datetime day month year hour minute week epoch unixtime dt when since until at on "
    "created updated step snapshot period valid effective"
)
_RELATION_WORDS = parse_word_set("relation rel predicate relationship type etype kind action verb")
_MEASURE_WORDS = parse_word_set(
    "weight rating score amount count cnt quantity qty price cost distance dist length duration frequency freq "
    "probability prob sign rank age label class community cluster split mask flag status lat lon lng latitude "
    "longitude port hash nonce block gas paid bid"
)
# Nouns that usually name the row itself, when other columns refer to nodes.
_EVENT_NOUNS = parse_word_set(
    "order txn tx trans transaction event rating review message msg call trip ride row record log edge link payment "
    "transfer purchase interaction click invoice match game flight booking rental loan serial seq sequence line entry"
)
# Nouns for people or their accounts, to which `_PERSON_ROLES` can refer.
_PERSON_NOUNS = parse_word_set(
    "user uid person people member account acct customer client employee emp staff student player author profile "
    "agent actor researcher developer reader visitor subscriber"
)
_ENTITY_NOUNS = _PERSON_NOUNS | parse_word_set(
    "item iid product asin sku movie film book isbn song track artist album playlist video anime game app article "
    "news paper pmid doi patent venue journal conference institution affiliation topic tag hashtag keyword genre "
    "category brand shop store merchant seller vendor supplier business restaurant hotel listing poi place "
    "location city country station stop airport company firm employer organization org department team club group "
    "forum subreddit channel page url site domain host ip address wallet device card session query document doc "
    "word term post comment tweet question answer thread photo image ad campaign course school teacher instructor "
    "exercise skill job project repo repository package file recipe ingredient drug compound chemical disease "
    "symptom gene protein pathway cell patient doctor physician provider hospital driver rider guest director "
    "order transaction txn tx event review message invoice basket"
)
_PERSON_ROLES = parse_word_set(
    "friend fid follower followee followed following follow fan contact buddy sender receiver recipient payer payee "
    "beneficiary counterparty caller callee manager mgr supervisor boss subordinate report mentor mentee advisor "
    "advisee referrer referee referred inviter invitee trustor truster trustee trusted rater ratee voter candidate "
    "reviewer owner lender borrower creditor debtor donor spouse father mother sibling colleague collaborator "
    "winner loser leader blocked blocker mentioned mention retweeter replier asker answerer buyer "
    "invited managed supervised requester requestor addressee accepter initiator responder attacker defender victim "
    "killer giver taker passer assigner assignee endorser endorsee"
)
# Roles that a node of any type has towards another of its type.
_GENERIC_ROLES = parse_word_set(
    "parent child children ancestor descendant neighbor neighbour nbr adjacent adj peer partner other related similar "
    "opponent "
    "linked link outlink connected connection citing cited cite citation reference referenced ref prev previous next "
    "current curr predecessor successor upstream downstream dependency dependent dep depend prerequisite hypernym "
    "hyponym synonym duplicate reply know alter ego also rival competitor"
)
_COUNTERPARTS = frozenset(
    frozenset(pair.split("/"))
    for pair in parse_word_set(
        "a/b x/y i/j u/v v/w s/t s/d s/o h/t f/t p/q m/n l/r o/d a/z left/right lhs/rhs first/second one/two in/out "
        "input/output home/away white/black who/whom pre/post old/new init/term before/after subject/object "
        "buyer/seller predator/prey bait/prey cause/effect exporter/importer pickup/dropoff pu/do departure/arrival "
        "subj/obj sub/obj dep/arr sid/did sid/tid presynaptic/postsynaptic row/col row/column ida/idb "
        "anchor/positive"
    )
)
_KNOWN_WORDS = (
    _SOURCE_WORDS | _DESTINATION_WORDS | _ID_WORDS | _IDENTIFIER_WORDS | _ENTITY_NOUNS | _PERSON_ROLES | _GENERIC_ROLES
) | (_TIME_WORDS | _RELATION_WORDS | _MEASURE_WORDS | _EVENT_NOUNS)

_WORD = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")
_PLACEHOLDER = re.compile(r"(column|col|c|field|f|v|x|var|unnamed)?\d+")
_ROLE_AFFIX = re.compile(r"^(co|sub|super|re)(?=.{4})|(?<=...)(ers?|ors?|ees?|ed|ing|e)$")


def to_singular(word: str) -> str:
    """Return the singular of a lower-case English noun, by the regular rules."""
    if word in _KNOWN_WORDS or len(word) < 3 or word.endswith(("ss", "us", "is")) or not word.endswith("s"):
        return word
    return (
        word[:-1]
        if word[:-1] in _KNOWN_WORDS
        else re.sub(r"ies$", "y", re.sub(r"(?<=ss|sh|ch)es$|(?<!ie)s$", "", word))
    )


def _split_compound(word: str) -> list[str]:
    """Split a lower-case compound, such as `fromuserid` or `chefid`, into words."""
    if to_singular(word) in _KNOWN_WORDS:
        return [to_singular(word)]
    for index in range(len(word) - 2, 1, -1):
        if word[:index] in _KNOWN_WORDS and _KNOWN_WORDS.issuperset(rest := _split_compound(word[index:])):
            return [word[:index], *rest]
    return [to_singular(word[:-2]), "id"] if word.endswith("id") and len(word) > 3 else [to_singular(word)]


def split_words(name: str) -> list[str]:
    """Return the words of `name` in lower case and in the singular, without digits and punctuation."""
    return [word for token in _WORD.findall(name[:64]) for word in _split_compound(token.lower())]


@dataclass(frozen=True)
class ParsedName:
    """The parts of a column name. `fromUserId` has the stem ("user",), direction 0 and an ID word."""

    stem: tuple[str, ...] = ()
    direction: int | None = None  # 0 for a source, 1 for a destination.
    has_id_word: bool = False
    identifier: tuple[str, ...] = ()  # Such as ("id",) or ("name",).
    is_placeholder: bool = False  # A generated name, such as `column_1` or `_c1`.

    @property
    def noun(self) -> str:
        return self.stem[-1] if self.stem else ""

    @property
    def entity(self) -> str | None:
        """The last word of the stem that is a known kind of node."""
        return next((word for word in reversed(self.stem) if word in _ENTITY_NOUNS), None)

    @property
    def is_time(self) -> bool:
        return self.noun in _TIME_WORDS

    @property
    def is_attribute(self) -> bool:
        """Whether it names a property of a row, such as a time, a relation or a weight."""
        is_measure = (
            self.noun in _MEASURE_WORDS
            and not self.has_id_word
            and not (self.noun == "hash" and self.entity and self.entity not in _EVENT_NOUNS)
        )
        return self.is_time or self.noun in _RELATION_WORDS or is_measure

    @property
    def is_event(self) -> bool:
        return self.noun in _EVENT_NOUNS

    @property
    def is_reference(self) -> bool:
        """Whether it names a column of node IDs."""
        is_known = any(self.noun in words for words in (_ENTITY_NOUNS, _PERSON_ROLES, _GENERIC_ROLES))
        is_known &= len(self.stem) <= 2  # A longer name is a phrase, such as `add_to_cart_order`.
        return not self.is_attribute and (
            self.has_id_word or is_known or (self.direction is not None and not self.stem)
        )


@lru_cache(maxsize=4096)
def parse_name(name: str) -> ParsedName:
    if _PLACEHOLDER.fullmatch(normalize_name(name)):
        return ParsedName(is_placeholder=True)
    words = split_words(name)
    words = ["depend"] if words == ["depend", "on"] else words  # Unlike `created_on`, it is not a time.
    directions = [int(word in _DESTINATION_WORDS) for word in words if word in _SOURCE_WORDS | _DESTINATION_WORDS]
    ignored_words = _SOURCE_WORDS | _DESTINATION_WORDS | _ID_WORDS | _IDENTIFIER_WORDS
    return ParsedName(
        tuple(word for word in words if word not in ignored_words),
        directions[0] if directions else None,
        any(word in _ID_WORDS or (len(word) == 3 and word.endswith("id")) for word in words),
        tuple(word for word in words if word in _ID_WORDS or word in _IDENTIFIER_WORDS),
    )


def are_counterparts(first: ParsedName, second: ParsedName) -> bool:
    """Return whether the names are two roles of one kind of node, like `user_a, user_b` or `payer, payee`."""
    if any(name.is_placeholder or name.is_attribute for name in (first, second)):
        return False
    only_first = [word for word in first.stem if word not in second.stem]
    only_second = [word for word in second.stem if word not in first.stem]
    if first.stem == second.stem or frozenset((*only_first, *only_second)) in _COUNTERPARTS:
        return True
    if first.entity and second.entity:
        return first.entity == second.entity
    if first.noun == second.noun and not (only_first and only_second):
        return True
    for role, other in ((first, second), (second, first)):
        is_person = not other.stem or other.noun in _PERSON_NOUNS or other.noun in _PERSON_ROLES
        is_directed = role.direction is not None and (not role.stem or role.is_event)
        has_generic_role = role.noun in _GENERIC_ROLES or (not role.entity and not _GENERIC_ROLES.isdisjoint(role.stem))
        if has_generic_role or (is_person and (role.noun in _PERSON_ROLES or is_directed)):
            return True
    roots = [[_ROLE_AFFIX.sub("", word) for word in words] for words in (only_first, only_second)]
    return roots[0] == roots[1] or all(
        words and _GENERIC_ROLES.issuperset(words) for words in (only_first, only_second)
    )


def are_same_type(first: str, second: str) -> bool:
    """Return whether two type names differ at most in letter case, punctuation and a plural ending."""
    spellings = [{name, to_singular(name), name.removesuffix("s")} for name in map(normalize_name, (first, second))]
    return not spellings[0].isdisjoint(spellings[1])


def parse_endpoint_types(file_name: str) -> tuple[str, str] | None:
    """Return the node types in a file name such as `user__buys__item.csv`."""
    match = re.fullmatch(r"([^\W\d]+?)__\D+__([^\W\d]+)(\..*)?", file_name)
    return match and (match[1], match[2])


def is_triple(names: Sequence[str]) -> bool:
    return tuple(map(normalize_name, names[:3])) in _TRIPLES


def index_by_spelling(names: Sequence[str]) -> dict[str, str]:
    """Map each normalized spelling to an entry of `names`: the one that is spelled so, or else the first."""
    return {normalize_name(name): name for name in reversed(names)} | {name: name for name in names}


def find(names: Sequence[str], synonyms: Sequence[str]) -> str | None:
    """Return the entry of `names` that spells the earliest of the normalized `synonyms`."""
    spelled = index_by_spelling(names)
    return next((spelled[synonym] for synonym in synonyms if synonym in spelled), None)
