//! References, confidence, panels, images, model services and calibration, against mock servers.

use crate::support::*;

const REPLY: &str = "Your refund is approved. It arrives in five days.";
const QUOTE: &str = "refund is approved";
const JUDGED: &str = "goal: my money\nexpect: [judge: The refund is approved.]";
const DRAWS: &str = "goal: draw\nexpect: [judge: The image shows a dot.]";
const DOT: &[u8] = b"GIF89a\x01\x00\x01\x00\x80\x00\x00\x00\x00\x00\xff\xff\xff,\x00\x00\x00\x00\x01\x00\x01\x00\x00\x02\x02D\x01\x00;";

fn answer(evidence: Value, status: &str, confidence: &str) -> String {
    let item = json!({"id": "C1", "evidence": evidence, "achieved": "so", "status": status, "confidence": confidence});
    json!({"criteria": [item], "signals": []}).to_string()
}

/// Each model answers as its name says.
fn judges() -> Server {
    Server::start(|request| match request.json()["model"].as_str().unwrap() {
        "yes" => completion(answer(json!(QUOTE), PASS, "High")),
        "maybe" => completion(answer(json!(QUOTE), PASS, "Low")),
        "no" => completion(answer(json!(QUOTE), FAIL, "High")),
        _ => completion("I cannot say."),
    })
}

#[test]
fn a_reference_and_context_are_frozen_lead_the_prompt_and_are_no_evidence() {
    let agent = Server::agent(|_| REPLY.into());
    let judge = Server::start(|request| {
        completion(match request.json()["model"].as_str().unwrap() {
            "both" => answer(json!([QUOTE, "five days"]), PASS, "High"),
            "policy" => answer(json!([QUOTE, "Refunds take a week"]), PASS, "High"),
            _ => answer(json!("Granted in full"), PASS, "High"),
        })
    });
    let space = Space::calling(&agent, "");
    let expect = "expect: [judge: {statement: It is right., reference: Granted in full., context: policy.md}]";
    space.model(&judge).scenario("S1", &format!("goal: one\n{expect}")).scenario("S2", &format!("goal: two\n{expect}"));
    space.rook("scenarios check").says(&["the context file policy.md is not there"]);
    space.write("policy.md", "Refunds take a week.\r\n");
    let first = space.run("--judge openai:both --name first");
    assert_holds(&first.passes(2).verdict("S1")["criteria"][0]["evidence"], &[QUOTE, "five days"]);
    let prompts: Vec<_> = judge.requests().iter().map(prompt_of).collect();
    let shared = prompts[0].find("Refunds take a week.\nEND").unwrap() + 25;
    assert!(prompts[1].starts_with(&prompts[0][..shared]) && prompts[0][shared..].contains("Granted in full."));

    space.write("policy.md", "No refunds.");
    for model in ["policy", "reference"] {
        let rerun = space.rook(&format!("judge rerun first --json --judge openai:{model}"));
        assert_holds(&rerun.gives(&[UNVERIFIED; 2]).verdict("S1")["summary"], &["from the reference or context"]);
    }
    space.run("--judge openai:both").passes(2);
    assert_eq!(space.rook("diff first latest --json").json["redefined"], json!(["S1", "S2"]));
}

#[test]
fn an_unsure_pass_is_marked_everywhere_or_does_not_stand() {
    let agent = Server::agent(|_| REPLY.into());
    let judge = judges();
    let space = Space::calling(&agent, "");
    space.model(&judge).scenario("S1", JUDGED);
    let run = space.run("--judge openai:maybe --judge-confidence low --junit j.xml --markdown m.md");
    assert_eq!(run.passes(1).total("low_confidence_passes"), 1);
    assert!(space.read("j.xml").contains("confidence: low"));
    assert!(space.read("m.md").contains("passed with low confidence"));
    space.rook("report latest").says(&["1 scenario passed with low confidence (S1)"]);
    space.run("--judge openai:maybe --judge-confidence high").gives(&[UNVERIFIED]);
    space.rook("judge rerun latest --json --judge openai:maybe").gives(&[UNVERIFIED]);
    space.settings(json!({"models": {"judge_confidence": "high"}}));
    space.run("--judge openai:maybe").gives(&[UNVERIFIED]);
    space.run("--judge openai:yes").passes(1);
    space.run("--judge openai:maybe --judge-confidence low").passes(1);
}

#[test]
fn a_panel_passes_on_every_vote_and_fails_on_most() {
    let agent = Server::agent(|_| REPLY.into());
    let judge = judges();
    let space = Space::calling(&agent, "");
    space.model(&judge).scenario("S1", JUDGED);
    let panels = [
        ("yes maybe", PASS),
        ("no yes no", FAIL),
        ("no mute no", FAIL),
        ("yes mute", UNVERIFIED),
        ("yes no", UNVERIFIED),
        ("yes no yes", UNVERIFIED),
    ];
    for (models, status) in panels {
        let flags: String = models.split(' ').map(|model| format!(" --judge openai:{model}")).collect();
        let verdict = space.run(&format!("{flags} --judge-votes 2 --judge-confidence low")).verdict("S1");
        assert_eq!(verdict["status"], status, "{models}");
        assert_eq!(verdict["criteria"][0]["votes"].as_array().unwrap().len(), 2 * models.split(' ').count());
    }
    space.rook("show latest S1").says(&["the panel is split: 4 Pass, 2 Fail", "Fail from openai:no"]);
    space.rook("judge rerun latest --json").gives(&[UNVERIFIED]);
}

#[test]
fn a_resumed_run_keeps_its_panel() {
    let agent = Server::agent(|_| REPLY.into());
    let judge = judges();
    let space = Space::calling(&agent, "");
    space.model(&judge).scenario("S1", JUDGED).set("ROOK_JUDGE", "openai:yes");
    assert_eq!(space.run("--judge openai:yes --judge openai:no --budget 1").total("unjudged"), 1);
    space.rook("run --resume latest --judge openai:yes").refuses(&["keeps its number of judges"]);
    space.run("--resume latest").gives(&[UNVERIFIED]);
}

#[test]
fn an_image_is_judged_only_by_a_model_that_takes_it() {
    let judge = Server::start(|request| match (request.path.as_str(), request.json()["model"].as_str().unwrap()) {
        ("/api/show", _) => Reply::json(json!({"capabilities": ["completion"]})),
        (_, "blind") if request.text().contains("image_url") => Reply::text("image input is not supported").status(500),
        (_, "credulous") => completion(answer(json!("I drew out/dot.gif"), PASS, "High")),
        _ => completion(answer(json!(["image 1"]), PASS, "High")),
    });
    let space = Space::with_profile(
        "kind: command\ninvoke: {argv: [sh, -c, 'cp dot.gif out/; echo I drew out/dot.gif'], stdin: '{{goal}}'}\nobserve: {filesystem: [out]}",
    );
    std::fs::write(space.root.join("dot.gif"), DOT).unwrap();
    space.write("out/keep", "").write("yes.json", answer(json!("image 1"), PASS, "High"));
    space.model(&judge).set("OLLAMA_HOST", &judge.url).scenario("S1", DRAWS);
    let run = space.run("--yes --judge openai:sighted --name first").passes(1);
    assert_holds(&run.verdict("S1")["criteria"][0]["evidence"], &["image out/dot.gif (blake3:"]);
    assert!(judge.requests()[0].text().contains("data:image/gif;base64,R0lGOD"));
    assert!(!run.file("S1", "evidence/judge-working.json").to_string().contains("R0lGOD"));
    for spec in ["openai:blind", "openai:credulous", "ollama:m", "command:cat yes.json"] {
        space.rook(&format!("judge rerun first --json --judge '{spec}'")).gives(&[UNVERIFIED]);
    }
    space.write("said.json", answer(json!("I drew"), PASS, "High"));
    for (statement, status) in [("There is one dot.", UNVERIFIED), ("The reply names a file.", PASS)] {
        space.scenario("S1", &format!("goal: draw\nexpect: [judge: {statement}]"));
        space.rook("judge rerun first --current --json --judge 'command:cat said.json'").gives(&[status]);
    }
    space.settings(json!({"limits": {"judge_image_bytes": 10}}));
    space.rook("judge rerun first --json --judge openai:sighted").gives(&[UNVERIFIED]).says(&["judge_image_bytes"]);
}

#[test]
fn an_attached_image_is_shown_only_as_it_was_sent() {
    let judge = Server::start(|_| completion(answer(json!("a dot"), PASS, "High")));
    let space = Space::with_profile(
        "kind: command\ninvoke: {argv: [echo, a dot, '{{goal}}']}\nattachments: {via: field, field: argv}",
    );
    std::fs::write(space.root.join("dot.gif"), DOT).unwrap();
    space
        .model(&judge)
        .scenario("S1", "goal: what\nattachments: [dot.gif]\nexpect: [judge: It says what the image shows.]");
    let verdict = space.run("--yes").passes(1).verdict("S1");
    assert_holds(&verdict["criteria"][0]["evidence"], &["image dot.gif (blake3:", "a dot"]);
    std::fs::write(space.root.join("dot.gif"), [DOT, b" "].concat()).unwrap();
    space.rook("judge rerun latest --json").gives(&[UNVERIFIED]);
}

#[test]
fn each_service_is_called_at_its_own_route_with_its_own_key() {
    let agent = Server::agent(|_| REPLY.into());
    let good = answer(json!(QUOTE), PASS, "High");
    let model = Server::start(move |request| {
        let key = ["api-key", "x-goog-api-key", "authorization"].map(|name| request.header(name).to_owned()).concat();
        match (request.path.split('?').next().unwrap(), key.as_str()) {
            ("/openai/v1/chat/completions" | "/openai/deployments/d/chat/completions", "azure-secret") => {
                completion(&good)
            }
            ("/v1beta/models/g:generateContent", "gemini-secret") => {
                let parts = json!([{"text": answer(json!(QUOTE), FAIL, "High"), "thought": true}, {"text": good}]);
                Reply::json(json!({"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]}))
            }
            ("/v1beta/models/blocked:generateContent", _) => {
                Reply::json(json!({"promptFeedback": {"blockReason": "SAFETY"}}))
            }
            ("/model/a%2Fb:0/converse", _) if request.json().get("outputConfig").is_some() => {
                Reply::json(json!({"message": "This model doesn't support the outputConfig field."})).status(400)
            }
            ("/model/a%2Fb:0/converse", "Bearer bedrock-secret") => {
                let content = json!([{"reasoningContent": {"reasoningText": {"text": "hm"}}}, {"text": good}]);
                Reply::json(json!({"output": {"message": {"content": content}}, "stopReason": "end_turn"}))
            }
            ("/v1/messages", "Bearer claude-secret") => {
                Reply::json(json!({"content": [{"type": "text", "text": good}], "stop_reason": "end_turn"}))
            }
            _ => Reply::text("no such route").status(404),
        }
    });
    let space = Space::calling(&agent, "");
    space.write("p.md", "Policy.").scenario("S1", "goal: g\nexpect: [judge: {statement: It is so., context: [p.md]}]");
    let services = [
        ("azure:d", "AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY", "azure-secret"),
        ("gemini:g", "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY", "gemini-secret"),
        ("bedrock:a/b:0", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_BEARER_TOKEN_BEDROCK", "bedrock-secret"),
        ("anthropic:c", "ANTHROPIC_BASE_URL", "ANTHROPIC_AUTH_TOKEN", "claude-secret"),
    ];
    for (spec, address, key, secret) in services {
        space.rook(&format!("run --dry-run --judge {spec}")).refuses(&[key]);
        space.set(address, &model.url).set(key, secret).run(&format!("--judge {spec}")).passes(1);
    }
    let blocks = &model.requests().last().unwrap().json()["messages"][0]["content"];
    assert!(blocks[0]["text"].as_str().unwrap().contains("Policy.") && blocks[0]["cache_control"].is_object());
    space.set("OPENAI_API_VERSION", "2024-10-21").run("--judge azure:d").passes(1);
    space.run("--judge gemini:blocked").gives(&[UNVERIFIED]).says(&["SAFETY"]);
}

#[test]
fn calibration_scores_each_judge_and_the_panel_and_can_gate() {
    let judge = judges();
    let space = Space::empty();
    let row = |label: &str, context: &str| json!({"goal": "g", "reply": REPLY, "criterion": "c", "label": label, "reference": "Denied.", "context": context});
    space.model(&judge).write("p.md", "From the file.");
    space.write("rows.jsonl", format!("{}\n{}\n", row("fail", "p.md"), row("pass", "From the cell.")));
    let calibrate = |flags: &str| space.rook(&format!("judge calibrate rows.jsonl --json {flags}"));
    let both = calibrate("--judge openai:yes --judge openai:maybe --max-false-pass 0.02 --judge-confidence low");
    let found = &both.exits(2).says(&["rests on few rows"]).json;
    let rates =
        |own: &Value| json!([own["any_confidence"]["false_pass_rate"], own["high_confidence"]["false_pass_rate"]]);
    assert_eq!(
        [found, &found["judges"][0], &found["judges"][1]].map(rates),
        [json!([1.0, 0.0]), json!([1.0, 1.0]), json!([1.0, 0.0])]
    );
    assert!((found["false_pass_interval"][0].as_f64().unwrap() - 0.2065).abs() < 0.001);
    let prompts: String = judge.requests().iter().map(prompt_of).collect();
    assert!(["From the file.", "From the cell.", "Denied."].iter().all(|text| prompts.contains(text)));
    calibrate("--judge openai:no --max-false-pass 0.02").exits(0);
    calibrate("--judge openai:maybe --judge-confidence high --max-false-pass 0.02").exits(3);
    calibrate("--judge openai:mute").refuses(&["nothing was measured"]);
    space.write("rows.jsonl", row("fail", "missing.md").to_string());
    calibrate("--judge openai:no").refuses(&["missing.md is not there"]);
}

#[test]
fn a_draft_a_scrap_an_earlier_doubt_and_a_missing_picture_make_no_sure_pass() {
    let agent = Server::agent(|_| REPLY.into());
    let judge = Server::start(|request| {
        let is_second = prompt_of(request).contains("Your last answer");
        completion(match request.json()["model"].as_str().unwrap() {
            "draft" => format!("<think>maybe {} but wait", answer(json!(QUOTE), PASS, "High")),
            "scrap" => answer(json!("e"), PASS, "High"),
            "wavering" if !is_second => answer(json!("not said"), PASS, "Low"),
            _ => answer(json!(QUOTE), PASS, "High"),
        })
    });
    let space = Space::calling(&agent, "");
    space.model(&judge).scenario("S1", JUDGED);
    for model in ["draft", "scrap", "wavering"] {
        space.run(&format!("--judge openai:{model} --judge-confidence high")).gives(&[UNVERIFIED]);
    }
    space.scenario("S2", DRAWS).run("--judge openai:yes").gives(&[PASS, UNVERIFIED]);
}
