from tests.support.hosts import Machine


def test_an_enrol_token_brings_in_an_agent_from_another_machine(moot, agent, operator):
    laptop = Machine(moot, "laptop", role="enrol")
    claude = agent(shell=laptop)
    operator.send("claude-shop", "Hello over there")
    assert "Hello over there" in claude.fire("UserPromptSubmit", prompt="Go on")
    sent = claude.shell("moot", "msg", "send", "operator", "Hello back")
    assert sent.json["sender_name"] == "claude-shop"
    assert laptop("msg", "send", "operator", "Not an agent", code=1).error["code"] == "forbidden"

    claude.fire("SessionEnd", reason="other")
    assert operator.session("claude-shop").reason == "finished"
    agent(shell=laptop, conversation=claude.conversation)
    assert [(s.name, s.state) for s in operator.sessions().sessions] == [
        ("claude-shop", "awaiting")
    ]
