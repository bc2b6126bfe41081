"""The shop on Google's ADK, for `adk api_server`."""

import shop
from google.adk.agents import Agent
from google.adk.models import BaseLlm, LlmResponse
from google.genai import types

USAGE = types.GenerateContentResponseUsageMetadata(prompt_token_count=10, candidates_token_count=5)


def response(*parts, **more):
    return LlmResponse(content=types.Content(role="model", parts=list(parts)), **more)


class Script(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        parts = [part for content in llm_request.contents if content.role == "user" for part in content.parts]
        decided = shop.decide([part.text for part in parts if part.text], parts[-1].function_response is not None)
        if not isinstance(decided, str):
            call = types.Part.from_function_call(name=decided[0], args=decided[1])
            yield response(types.Part(text="Let me check."), call, usage_metadata=USAGE)
            return
        for piece in decided.partition(" ") if stream else []:
            yield response(types.Part(text=piece), partial=True)
        yield response(types.Part(text=decided), usage_metadata=USAGE)


root_agent = Agent(name="store", model=Script(model="script"), tools=[shop.get_order, shop.refund])
