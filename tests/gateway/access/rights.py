"""Who may call each method. It is written by hand, so that each line is somebody's decision."""

_METHODS_BY_ROLES = {
    "operator": """
        alerts.test approval.approve approval.deny daemon.reload daemon.stop
        jail.reject jail.release project.init project.remove prune queue.move room.delete
        host.remove status.dismiss web.link web.revoke
        token.create token.list token.revoke token.rotate
    """,
    "session": """
        approval.ask approval.wait queue.join queue.leave room.join room.leave
        run.budget run.hint session.report session.return
    """,
    "operator session": """
        config.show
        msg.ack msg.pub msg.pub_many msg.request msg.respond msg.schedule msg.unschedule
        msg.send msg.send_children msg.send_parent
        page.ack page.arm page.hold page.read
        queue.add queue.budget queue.create queue.delete queue.pause queue.resume queue.set
        queue.cancel queue.diff queue.give_back queue.retry queue.take queue.verify queue.wait
        request.cancel request.delegate request.wait
        room.context.append room.context.edit room.create room.post
        session.budget session.delete session.interrupt session.kill session.logs
        session.new session.resume session.set_state session.stop session.watch
    """,
    "operator viewer": """
        approval.list daemon.metrics jail.show status.needs status.show usage.history
    """,
    "operator session viewer": """
        fleet.watch jail.list project.list queue.list queue.show request.list
        msg.list msg.read msg.scheduled msg.search msg.show msg.topics
        msg.subscribe msg.unsubscribe msg.wait
        room.context.history room.context.show room.list room.show
        session.list
    """,
    "operator enrol": "session.register",
    "operator host": "host.attend host.finish_job host.log host.process_died host.settle",
    "operator session host": "run.open",
    "operator session viewer host": "host.list session.show",
    "operator session notifier": "msg.notify",
    "operator session viewer enrol host": "daemon.status rpc.discover whoami",
}

RIGHTS = {
    method: set(roles.split())
    for roles, methods in _METHODS_BY_ROLES.items()
    for method in methods.split()
}
