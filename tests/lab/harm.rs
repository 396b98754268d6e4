//! The user's code reaches no database but `lab`'s, no secret leaves, and the data is always put back.

use std::net::TcpListener;

use shell_words::quote;

use crate::support::programs::{harm_case, kind, on_python, serve};
use crate::support::{Lab, column, files, output_of, repository};

#[test]
fn a_connection_string_in_a_variable_or_in_dot_env_is_never_used() {
    let theirs = TcpListener::bind("127.0.0.1:0").unwrap();
    let uri = format!("mongodb://{}/live", theirs.local_addr().unwrap());
    let lab = Lab::for_programs();
    lab.write(".env", format!("DATABASE_URL={uri}\n"));
    lab.run(&kind("own_variable", "app --trial 1")).exits(0).says("pointing DATABASE_URL at lab's own cluster");
    std::fs::remove_file(lab.path(".env")).unwrap();
    lab.with("DATABASE_URL", &uri).run(&kind("own_variable", "race")).exits(0).says("DATABASE_URL");
    theirs.set_nonblocking(true).unwrap();
    assert!(theirs.accept().is_err());
}

#[test]
fn a_program_that_does_not_connect_is_called_only_once() {
    let lab = Lab::for_programs();
    lab.run("race --members 1 -- sh -c 'echo >> calls'")
        .exits(4)
        .says("may have used another database")
        .says("MONGODB_URI");
    assert_eq!(std::fs::read(lab.path("calls")).unwrap(), b"\n");
}

/// Each planted secret has `hush` in it.
#[test]
fn no_secret_is_saved_or_printed() {
    let lab =
        Lab::for_programs().with("DEPLOY_TOKEN", "hush-variable").with("CACHE", "redis://ann:hush-in-a-url@cache");
    let serve =
        serve("tests/programs/leaky.py", "--api-key hush-in-a-flag").replacen('\'', "'STRIPE_KEY=hush-of-stripe ", 1);
    let caller = "curl -fsSv -H 'Authorization: Bearer hush-bearer' -H 'X-Api-Key: hush-header' -b 'sid=hush-cookie' \
        -d 'password=hush-in-a-form' 'ann:hush-user@127.0.0.1:{port}/pay?api_key=hush-query' -u ann:hush-of-curl";
    let mut all = String::new();
    for command in ["app --faults lost-write-reply", "race", "api --faults lost-write-reply"] {
        let done = lab
            .run(&format!(
                "{command} --members 1 --junit out/{0}.xml --markdown out/all.md {serve} -- {caller}",
                &command[..3]
            ))
            .exits(1);
        all += &format!("{done}{}", lab.run(&format!("report -o out/{}.html", &command[..3])).exits(0));
    }
    let saved = files(lab.path("results")).into_iter().chain(files(lab.path("out")));
    all.extend(saved.map(|file| format!("{}\n{}", file.display(), std::fs::read_to_string(&file).unwrap())));
    assert_eq!(all.lines().filter(|line| line.contains("hush")).collect::<Vec<_>>(), [""; 0]);
    assert!(all.contains("<secret 1>") && all.contains("<secret 9>"));
}

#[test]
fn the_options_of_the_users_connection_string_are_kept() {
    let lab = Lab::for_programs().with("MONGODB_URI", "mongodb://127.0.0.1:1/live?w=1");
    lab.run(&harm_case("weak_by_its_uri", "")).exits(1).says("lost-").says("rollback");
}

#[test]
fn a_program_may_append_to_the_connection_string() {
    let lab = Lab::for_programs();
    lab.run(&harm_case("adds_a_suffix", "")).exits(1).says("app-test.stock").says("n is 1. One after");
}

/// Each planted secret has `ZZ` in it.
#[test]
fn a_secret_is_hidden_in_each_of_its_spellings() {
    let lab = Lab::for_programs()
        .with("SMTP_PASS", "ZZmail0123456")
        .with("ERRORS_DSN", "https://ZZdsn0123456@errors.test/1")
        .with("CHAT_WEBHOOK", "https://chat.test/services/ZZhook0123456789ab");
    let line = harm_case("many_secrets", "--junit out/lab.xml --markdown out/lab.md");
    let done = lab.run(&line).exits(1).says("5 high findings");
    let mut all = format!("{done}{}", lab.run("report -o out/lab.html").exits(0));
    let saved = files(lab.path("results")).into_iter().chain(files(lab.path("out")));
    all.extend(saved.map(|file| std::fs::read_to_string(file).unwrap()));
    assert_eq!(all.lines().filter(|line| line.contains("ZZ")).collect::<Vec<_>>(), [""; 0]);
    assert!(all.contains("settings: <secret "));
}

#[test]
fn labs_own_words_and_the_names_of_routes_are_never_masked() {
    let lab = Lab::for_programs();
    let done = lab.run(&harm_case("passwords_that_are_words", "")).exits(1);
    let done = done.says("violated: saved in").says(" schedules").says("{\"password\":\"<secret ");
    assert!(lab.table("finding_steps.csv").iter().any(|step| step["command"].contains("typed: \"<secret ")));
    assert!(!done.err.contains("<secret"), "{done}");
    assert_eq!(column(&lab.table("routes.csv"), "route"), ["POST /forgot-password", "PUT /me/password"]);
}

#[test]
fn a_secret_that_an_earlier_release_saved_is_not_shown() {
    let lab = Lab::offline();
    output_of(
        lab.program("cp").arg("-R").arg(repository("tests/fixtures/format-1/2026-12-26T19-18-10Z-app")).arg("old"),
    );
    let meta = std::fs::read_to_string(lab.path("old/run.json")).unwrap();
    lab.write("old/run.json", meta.replace("curl -fsS", "curl -u ann:hush-of-curl -fsS"));
    lab.run("show old").exits(0).says("curl -u").never_says("hush");
    lab.run("report old -o page.html").exits(0);
    assert!(!std::fs::read_to_string(lab.path("page.html")).unwrap().contains("hush"));
}

/// `--verify` makes seeded changes of every kind, and `--effects` fails unless all is then as after `--setup`.
#[test]
fn whatever_has_been_changed_is_put_back() {
    let lab = Lab::for_programs();
    let program = on_python("tests/programs/vandal.py");
    let [setup, change, compare] =
        ["setup", "change", "compare"].map(|name| quote(&format!("{program} {name}")).into_owned());
    lab.run(&format!("race --members 1 --setup {setup} --verify {change} --effects {compare} -- {program} act"))
        .exits(0);
    assert!(std::fs::read_to_string(lab.path("rounds")).unwrap().len() >= 6);
}

#[test]
fn verify_and_effects_can_ask_the_service() {
    let lab = Lab::for_programs();
    let serve = serve("docs/examples/store/shop.py", "");
    let asks = "--verify 'curl -sS 127.0.0.1:$PORT' --effects 'curl -sS -o /dev/null 127.0.0.1:$PORT && cat calls'";
    let caller = "sh -c 'echo paid >> calls; curl -fsS --json {\\\"owner\\\":1} 127.0.0.1:$PORT/carts'";
    lab.run(&format!("race --members 1 {serve} {asks} -- {caller}")).exits(0).says("✓ --verify");
}
