"""Runs two turns of a streamed tool loop with an official SDK: tool_loop.py API PROXY_URL."""

import sys
from typing import Any

import anthropic
import openai

API, URL = sys.argv[1:]
OUTPUT = "a line of output\n" * 100
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}

claude = anthropic.Anthropic(base_url=URL, api_key="dummy", max_retries=0)
gpt = openai.OpenAI(base_url=f"{URL}/v1", api_key="dummy", max_retries=0)


def messages_step(history: list[Any]) -> str | None:
    tools = [{"name": "read", "input_schema": SCHEMA}]
    with claude.messages.stream(model="claude-opus-5-6", max_tokens=100, tools=tools, messages=history) as stream:
        content = stream.get_final_message().content
    history.append({"role": "assistant", "content": content})
    if content[-1].type == "text":
        return content[-1].text
    result = {"type": "tool_result", "tool_use_id": content[-1].id, "content": OUTPUT}
    history.append({"role": "user", "content": [result]})
    return None


def chat_step(history: list[Any]) -> str | None:
    tools = [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}]
    with gpt.chat.completions.stream(
        model="gpt-6-luna", tools=tools, messages=history, stream_options={"include_usage": True}
    ) as stream:
        message = stream.get_final_completion().choices[0].message
    history.append(message)
    history.extend({"role": "tool", "tool_call_id": call.id, "content": OUTPUT} for call in message.tool_calls or [])
    return message.content


def responses_step(history: list[Any]) -> str | None:
    tools = [{"type": "function", "name": "read", "parameters": SCHEMA}]
    with gpt.responses.stream(model="gpt-6-luna", tools=tools, input=history, store=False) as stream:
        response = stream.get_final_response()
    history.extend(response.output)
    calls = [item for item in response.output if item.type == "function_call"]
    history.extend({"type": "function_call_output", "call_id": call.call_id, "output": OUTPUT} for call in calls)
    return response.output_text or None


step = {"anthropic": messages_step, "chat": chat_step, "responses": responses_step}[API]
conversation: list[Any] = []
for prompt in ["Think, and read the files.", "Think, and read them again."]:
    conversation.append({"role": "user", "content": prompt})
    while (answer := step(conversation)) is None:
        pass
    print(answer)
