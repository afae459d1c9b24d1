"""The form of SGLang's command: where the model stands, words without a flag, and keys of a --config file."""

from tests.scenarios.given import MODEL
from tests.scenarios.table import Table
from tests.scenarios.test_sglang import MODULE, NEW, OLD, release, stored

table = Table()

form, stray = table.about("launch-form-refused"), table.about("launch-stray-argument")

PATH = "--model-path"
SITE = OLD.pip("sglang==0.5.5.post3+site")


def changed(machine, **fields):
    return machine.having(launch={**machine.snapshot["launch"], **fields})


def with_file(machine, line, **keys):
    """A launch whose --config file has these keys."""
    machine = stored(machine, f"{line} --config server.yaml")
    flags = {f"--{key.replace('_', '-')}": values for key, values in keys.items()}
    options = [{"name": flag, "written": flag, "values": values, "from_file": True} for flag, values in flags.items()]
    return changed(machine, options=[*options, *machine.snapshot["launch"]["options"]], model=MODEL, complete=True)


form.fails(
    "a missing `serve` is the only complaint",
    stored(release("0.5.4"), f"sglang serve {MODEL}").keeping("sglang"),
    subjects="sglang",
    shows="0.5.4 found",
    plan=["manual sglang"],
)
form.quiet("the module before `serve` existed", stored(release("0.5.4"), f"{MODULE} {PATH} {MODEL}"))
form.quiet("a bare model for an unknown release", stored(release(""), f"sglang serve {MODEL}"))
form.quiet("--model for an unknown release", stored(release(""), f"sglang serve --model {MODEL}"))
form.fails("a bare name", stored(OLD, f"{MODULE} qwen").keeping("sglang"), plan=[f"set {PATH} qwen"])
form.quiet("a model that is yet to be filled in", stored(OLD, f"{MODULE} $MODEL"))
form.fails("a pasted path without its flag", stored(release("0.5.9"), f"{MODULE} org/model"), subjects=PATH)
form.quiet("a pasted word that may be no model", stored(release("0.5.9"), f"{MODULE} with --port 1234"))
form.quiet("a path later in a sentence", stored(release("0.5.4"), "sglang serve with org/model"))
form.quiet("a pasted command may have lost its model", stored(release("0.5.9"), f"{MODULE} --port 1234"))

NAMELESS = stored(OLD, f"{MODULE} --port 1234").keeping("sglang")
form.fails("the parser misses the model", NAMELESS, subjects=PATH, shows="arguments", plan=[f"manual {PATH}"])
form.fails("`serve` misses the model", stored(OLD, "sglang serve"), subjects=PATH, shows="Error", hides="arguments")
form.quiet("an unseen flag may name the model", changed(NAMELESS, complete=False))
form.quiet("a plugin may need no model", NAMELESS.plugin())
form.quiet("settings from a log are no command", changed(NAMELESS, argv=[]))
form.warns("another build may need no model", stored(SITE, f"{MODULE} --port 1234"))
form.fails(
    "the error shows that it does",
    stored(SITE, f"{MODULE} --port 1234").errors(f"the following arguments are required: {PATH}"),
    confirmed=True,
)

SHORT = stored(OLD, f"sglang serve --model {MODEL}")
form.fails("no `serve` takes a prefix", stored(NEW, f"sglang serve --model-p {MODEL}"), subjects=PATH)
form.quiet("one of two spellings is whole", stored(OLD, f"sglang serve --model {MODEL} {PATH} {MODEL}"))
form.quiet("an unseen flag may spell it out", changed(SHORT, complete=False))
form.fails(
    "a variable cannot be copied into the plan",
    stored(OLD, "sglang serve --model $MODEL").keeping("sglang"),
    plan=[f"manual {PATH}"],
)
IN_FILE = with_file(NEW, "sglang serve", model_path=[MODEL])
form.fails("`serve` does not look in the file", IN_FILE, subjects=PATH)
form.fails("nor when other flags are unseen", changed(IN_FILE, complete=False))
form.quiet("the module does", with_file(NEW, MODULE, model_path=[MODEL]))

KIND = f"{PATH} {MODEL} --model-type llm"
form.quiet("`serve` takes its own flag", stored(NEW, f"sglang serve {KIND}"))
form.quiet("a plugin may give the module that flag", stored(NEW.plugin(), f"{MODULE} {KIND}"))
form.quiet("no program of this release has it", stored(OLD, f"{MODULE} {KIND}"), beside="flag-unknown")

ADAPTERS = with_file(NEW, f"{MODULE} {PATH} {MODEL}", lora_paths=["/adapters/one"]).keeping("sglang torch")
form.fails(
    "a key that the file may not have",
    ADAPTERS,
    subjects="--lora-paths",
    shows="'lora_paths'",
    plan=["manual --lora-paths"],
)
form.quiet("an earlier release takes it", with_file(OLD, f"{MODULE} {PATH} {MODEL}", lora_paths=["/adapters/one"]))
form.quiet("it is on the command line", with_file(NEW, f"{MODULE} {PATH} {MODEL} --lora-paths one", port=["1234"]))

STRAY = f"{MODULE} start {PATH} {MODEL}"
stray.fails("the plan takes it out", stored(OLD, STRAY), plan=["manual start"], shows="unrecognized")
stray.warns("another build may take it", stored(SITE, STRAY))
stray.fails("the error shows it", stored(SITE, STRAY).errors("unrecognized arguments: -x start"), confirmed=True)
stray.warns("the error is of another word", stored(SITE, STRAY).errors("unrecognized arguments: -x"))
stray.quiet("a paste may have prose in it", stored(release("0.5.9"), STRAY))
stray.quiet("a variable may come to nothing", stored(OLD, f"{MODULE} $MORE {PATH} {MODEL}"))
stray.fails("a hidden word is still a word", changed(stored(OLD, STRAY), positionals=["***"]), subjects="***")
stray.fails(
    "a long word is cut", changed(stored(OLD, STRAY), positionals=["w" * 70]), subjects="w" * 60, hides="w" * 61
)
stray.fails(
    "a word after the bare model",
    stored(NEW.pip("sglang==0.5.16+site").catalog(), f"sglang serve {MODEL} now"),
    subjects="now",
)
stray.fails(
    "a word after a model without its flag",
    stored(OLD, f"{MODULE} {MODEL} now"),
    subjects="now",
    beside="launch-form-refused",
)


@table.parametrize
def test_sglang_command(scenario, request):
    scenario.verify(request)


def test_the_plan_names_the_file_that_has_the_key(request):
    (step,) = ADAPTERS.judge(request)["plan"]["steps"]
    assert "server.yaml" in step["note"]
