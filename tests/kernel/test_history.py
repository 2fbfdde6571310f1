import random

from pi_host.kernel.history import History
from pi_host.kernel.session import Session

ORACLE = """
const { buildSessionContext } = await import(`${dist}/core/session-manager.js`);
const contexts = (tree) => tree.map((leaf) => buildSessionContext(tree, leaf.id).messages);
console.log(JSON.stringify(input.map(contexts)));
"""


def grow(session, dice):
    """Add one entry of any kind, usually at the leaf."""
    if session.nodes and dice.random() < 0.2:
        session.leaf = dice.choice([None, *session.nodes])
    own = session.draft("compaction")
    other, text = dice.choice([own["id"], *(node.id for node in session.nodes)]), str(dice.random())
    blocks = [{"type": "text", "text": text}]
    role = dice.choice(["user", "assistant", "toolResult", "system", "bashExecution"])
    system = {"systemMessage": {"role": "system", "content": text}} if dice.random() < 0.5 else {}
    kinds = [
        *[{"type": "message", "message": {"role": role, "content": dice.choice([blocks, None])}}] * 4,
        {"type": "compaction", "summary": text, "firstKeptEntryId": other, "tokensBefore": 9, **system},
        {"type": "branch_summary", "summary": dice.choice([text, ""]), "fromId": other},
        {"type": "custom_message", "customType": "note", "content": text, "display": True},
        {
            "type": "context_edit",
            "targetId": other,
            "replacement": dice.choice([None, {"content": text}, {"content": blocks}]),
        },
        {"type": dice.choice(["custom", "label", "usage"])},
    ]
    session.adopt(own | dice.choice(kinds))


def test_the_context_from_any_leaf_equals_pis(tmp_path, node):
    trees, ours = [], []
    for seed in range(150):
        session, dice = Session.create(tmp_path, None), random.Random(seed)
        history, contexts = History(session), []
        for _ in range(30):
            grow(session, dice)
            contexts.append(history.messages)  # followed step by step, as a run does
            assert contexts[-1] == History(session).messages
        trees.append([session.entry(each) for each in session.nodes])
        ours.append(contexts)
    assert ours == node(ORACLE, trees)
