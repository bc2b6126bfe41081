"""An agent on the A2A SDK's own server, which answers in each of the ways that the protocol allows."""

import os

import uvicorn
from a2a.helpers import new_task_from_user_message, new_text_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCard
from starlette.applications import Starlette


class Travel(AgentExecutor):
    async def execute(self, context, event_queue):
        said, resumed = context.get_user_input(), context.current_task
        if "connection test" in said or said == "message":
            await event_queue.enqueue_event(new_text_message("a plain message", context_id=context.context_id))
            return
        task = resumed or new_task_from_user_message(context.message)
        if not resumed:
            await event_queue.enqueue_event(task)
        updater = TaskUpdater(event_queue, task.id, task.context_id)
        if said == "book":
            await updater.requires_input(updater.new_agent_message([new_text_part("Where to?")]))
        elif said == "fail":
            await updater.failed()
        elif said == "silent":
            await updater.complete()
        else:
            await updater.add_artifact([new_text_part(f"{'resumed' if resumed else 'new'} task: {said}")])
            await updater.complete()

    async def cancel(self, context, event_queue):
        raise NotImplementedError


handler = DefaultRequestHandler(Travel(), InMemoryTaskStore(), AgentCard(name="travel"))
uvicorn.run(Starlette(routes=create_jsonrpc_routes(handler, "/")), host="127.0.0.1", port=int(os.environ["PORT"]))
