kind: http
invoke:
  url: ${URL}/v1beta/models/${MODEL}:streamGenerateContent?alt=sse
  headers: {x-goog-api-key: "${GEMINI_API_KEY}"}
  body: {contents: "{{messages}}"}
response:
  kind: sse
  delta_path: "$.candidates[0][?@.parts[*].text].parts"
  done_when: {json_path: "$.candidates[*].finishReason", not_in: [FINISH_REASON_UNSPECIFIED]}
  also_said: "$.candidates[0].content.parts[?search(@.inlineData.mimeType, '^text/')].inlineData.data"
  ignore:
    - "$['modelVersion','responseId','usageMetadata']"
    - "$.candidates[*]['finishReason','safetyRatings']"
    - "$.candidates[*].content.role"
    # Thinking, and tools' results.
    - "$.candidates[*].content.parts[?@.thought==true]"
    - "$.candidates[*].content.parts[*]['thoughtSignature','codeExecutionResult','toolResponse']"
error_when:
  - {json_path: $.error}
  - {json_path: $.promptFeedback.blockReason}
  # The last three are read as a reply that was cut off.
  - {json_path: "$.candidates[*].finishReason", not_in: [STOP, FINISH_REASON_UNSPECIFIED, MAX_TOKENS, SAFETY, RECITATION]}
conversation:
  kind: history
  message: {role: "{{role}}", parts: [{text: "{{content}}"}]}
  roles: {assistant: model}
observe:
  usage: {input: $.usageMetadata.promptTokenCount, output: $.usageMetadata.candidatesTokenCount, sum: false}
  calls:
    path: "$.candidates[*].content.parts[*].functionCall"
    arguments: $.args
    optional: true
    incomplete_when:
      - {json_path: "$.candidates[*].content.parts[*]['executableCode','toolCall']"}
      - {json_path: "$.candidates[*]['groundingMetadata','urlContextMetadata'].*"}
