"""llama.cpp with all layers on the device and flash attention on, against its own CPU back end."""

import os
import re
import subprocess
from pathlib import Path

import pytest
import smollm

TEXT = Path(__file__).parents[2] / "LICENSE-APACHE"
ON_DEVICE = ["-ngl", "99", "-fa", "on"]


@pytest.fixture(scope="module")
def model() -> Path:
    file = Path("SmolLM2-135M-Instruct-Q8_0.gguf")
    if not file.exists():
        smollm.convert(file)
    return file


def llama(tool: str, *arguments, **environment) -> subprocess.CompletedProcess:
    command = [Path(os.environ["LLAMA_CPP"]) / f"llama-{tool}", "--no-warmup", "-fit", "off", *arguments]
    finished = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, errors="replace")
    assert finished.returncode == 0, finished.stderr[-5000:]
    if "none" not in arguments:
        assert "offloaded 31/31 layers to GPU" in finished.stderr
        assert re.search(r"flash_attn += enabled", finished.stderr)
    return finished


def test_perplexity(model):
    def perplexity(*device) -> float:
        finished = llama("perplexity", "-m", model, "-f", TEXT, "-c", "128", "--chunks", "2", *device)
        return float(re.search(r"Final estimate: PPL = (\S+)", finished.stderr + finished.stdout)[1])

    on_device, on_cpu = perplexity(*ON_DEVICE), perplexity("-dev", "none")
    print(f"perplexity: {on_device} on the device, {on_cpu} on the CPU")
    assert on_device == pytest.approx(on_cpu, rel=0.01)


def test_generation(model):
    """Rounding can change a greedy choice, so the prompt leaves no doubt about what follows."""
    prompt = "1, 2, 3, 4, 5, 6,"
    arguments = ["-m", model, "-p", prompt, "-c", "256", "-n", "16", "--temp", "0", "-no-cnv"]
    finished = llama("completion", *arguments, *ON_DEVICE, CUDA_SHIM_LOG="trace")
    assert finished.stdout.strip() == f"{prompt} 7, 8, 9, 10, 11"
    # The prompt gives the first token, and each further one takes a launch of the captured graph.
    assert finished.stderr.count("cuGraphLaunch(") >= 15
