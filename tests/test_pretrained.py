import json
import shutil
import sys
import weakref
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from builders import noise, part_of_demo
from kernel_shim import PLACES
from pretend_gpu import CUDA, pretend_gpu
from safetensors.torch import load_file, save_file

from gpu_utd import Settings, discover
from gpu_utd.errors import InputError, SettingError, UtdError
from gpu_utd.features import extraction, pca, pretrained
from gpu_utd.features.clips import EDGE, HOP, LONGEST, cut_clips
from gpu_utd.features.extraction import extract_speech, extract_with_pca
from gpu_utd.features.pretrained import load_encoder
from gpu_utd.features.whisper import log_mel
from gpu_utd.records import Recording, Turn
from gpu_utd.runtime import device
from gpu_utd.settings.features import Plp, Pretrained, Whisper

transformers = pytest.importorskip("transformers")

CPU = torch.device("cpu")
KINDS = ["whisper", "wav2vec2", "hubert", "wavlm"]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Tiny random models of three layers, with the heads and prefixes that published checkpoints have."""
    torch.manual_seed(0)
    small = {
        "hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 16,
        "conv_dim": [8] * 7, "num_conv_pos_embeddings": 4, "num_conv_pos_embedding_groups": 2,
    }  # fmt: skip
    large = {**small, "do_stable_layer_norm": True, "feat_extract_norm": "layer"}
    whisper = transformers.WhisperConfig(
        d_model=16, encoder_layers=3, decoder_layers=1, encoder_attention_heads=2, decoder_attention_heads=2,
        encoder_ffn_dim=16, decoder_ffn_dim=16, max_source_positions=LONGEST // 2, init_std=0.1,
    )  # fmt: skip
    made = {
        "whisper": transformers.WhisperForConditionalGeneration(whisper),
        "wav2vec2": transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config(**small)),
        "hubert": transformers.HubertModel(transformers.HubertConfig(**large)),
        "wavlm": transformers.WavLMModel(transformers.WavLMConfig(**small)),
    }
    root = tmp_path_factory.mktemp("models")
    for kind, model in made.items():
        model.save_pretrained(root / kind, max_shard_size="20KB" if kind == "hubert" else "1GB")
    return {kind: (str(root / kind), model.eval().base_model.requires_grad_(False)) for kind, model in made.items()}


@pytest.fixture(autouse=True)
def one_thread():
    """Tiny models gain nothing from more."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def full_precision(monkeypatch):
    monkeypatch.setattr(device, "ABILITIES", {})


def clips_of(samples, *spans):
    turns = tuple(Turn(*span) for span in spans or [(0, len(samples) / 16000)])
    return list(cut_clips([(Recording("a", Path("a.wav"), speech=turns), samples)]))


def undecodable():
    pytest.fail("audio was asked for")
    yield


@pytest.mark.parametrize("layer", [0, 2, 3])
@pytest.mark.parametrize("kind", KINDS)
def test_layers_are_those_of_the_whole_model(models, kind, layer, full_precision):
    folder, whole = models[kind]
    samples = noise(LONGEST / 100) + 0.01
    if kind == "whisper":
        inputs = transformers.WhisperFeatureExtractor()(samples, sampling_rate=16000, max_length=len(samples))
        whole, inputs = whole.encoder, inputs.input_features
    else:
        inputs = transformers.Wav2Vec2FeatureExtractor()(samples, sampling_rate=16000).input_values
    expected = whole(torch.tensor(np.array(inputs)), output_hidden_states=True).hidden_states[: layer + 1][-2:]
    found = load_encoder(Pretrained(folder, layer, span=2), CPU).run(torch.from_numpy(samples)[None])
    if (kind, layer) == ("whisper", 3):
        found[..., 16:] = whole.layer_norm(found[..., 16:])
    torch.testing.assert_close(found, torch.cat(expected, dim=2), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("bands", [80, 128])
def test_log_mel_is_whispers_for_each_window_alone(bands):
    samples = np.stack([noise(1), noise(1, 1) * (np.arange(16000) > 8000) / 100]).astype(np.float32)
    expected = transformers.WhisperFeatureExtractor(bands)(samples, sampling_rate=16000, max_length=16000)
    np.testing.assert_allclose(log_mel(torch.from_numpy(samples), bands), expected.input_features, atol=1e-3)


def test_samples_are_left_as_they_are_where_the_preprocessor_says_so(models, tmp_path, full_precision):
    folder, whole = models["hubert"]
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    transformers.Wav2Vec2FeatureExtractor(do_normalize=False).save_pretrained(tmp_path)
    samples = torch.from_numpy(noise(1))[None] + 0.1
    found = load_encoder(Pretrained(str(tmp_path), 1), CPU).run(samples)
    torch.testing.assert_close(found, whole(samples, output_hidden_states=True).hidden_states[1])


@pytest.mark.parametrize("kind", ["whisper", "hubert"])
def test_a_click_lands_on_its_own_time_in_every_window(models, kind):
    encoder = load_encoder(Pretrained(models[kind][0], 0), CPU)
    times = np.arange(1, 17, 0.505)
    clicked = np.zeros(18 * 16000, np.float32)
    clicked[(times * 16000).round().astype(int)] = 1
    # A model's response to a click is lopsided, so its frames are replaced by the energy round their true centres.
    centre, frames = (0, 0) if kind == "whisper" else (200, -1)
    assert encoder.run(torch.zeros(1, 3200)).shape[1] == 10 + frames

    def energy(samples):
        triangle = 1 - torch.arange(-320, 320).abs() / 320
        return torch.nn.functional.pad(samples, (320 - centre, 320)).unfold(1, 640, 320) @ triangle[:, None]

    windows = list(extraction.cut_windows(clips_of(clicked, (0.33, 17.5))))
    raws = pretrained.encode_windows(replace(encoder, run=energy), CPU, windows)
    rows = torch.cat([extraction.on_grid(raw) for raw in raws])[:, 0].numpy()
    seconds = (np.arange(len(rows)) + 33 - EDGE + 0.5) / 100
    found = [np.average(seconds, weights=rows * (abs(seconds - time) < 0.1)) for time in times]
    assert len(windows) == 4
    np.testing.assert_allclose(found, times, atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_a_clip_alone_gets_the_same_frames_in_the_same_space(models, kind, monkeypatch, full_precision):
    monkeypatch.setattr(extraction, "FIT_FRAMES", 150)
    monkeypatch.setattr(pca, "PROBES", 4)
    clips = clips_of(noise(12), (0, 1), (1.2, 2.22), (2.5, 2.51), (3, 11.5))
    settings = Pretrained(models[kind][0], 2, components=6)
    speech, fitted = extract_with_pca(clips, settings, CPU)
    plp = extract_speech(clips, Plp(), CPU)
    assert speech.frames.shape == (len(plp.frames), 6)
    torch.testing.assert_close(vars(speech.stretches), vars(plp.stretches))
    for start, end in zip(plp.stretches.start, plp.stretches.end, strict=True):
        torch.testing.assert_close(speech.envelope[start:end], plp.envelope[start:end])
    alone = [extract_speech([clip], settings, CPU, fitted).frames for clip in (clips[1], clips[3])]
    for frames, stretch in zip(alone, (1, 3), strict=True):
        rows = slice(speech.stretches.start[stretch] - EDGE, speech.stretches.end[stretch] + EDGE)
        torch.testing.assert_close(frames, speech.frames[rows], atol=1e-4, rtol=1e-4)


def test_equal_positions_do_not_match_even_past_those_of_the_fitted_clips(models):
    settings = Whisper(models["whisper"][0], 1, components=8)
    _, fitted = extract_with_pca(clips_of(noise(20), *[(n, n + 0.8) for n in range(20)]), settings, CPU)
    first, second = (extract_speech(clips_of(noise(6, seed)), settings, CPU, fitted).frames for seed in (1, 2))
    assert abs(torch.cosine_similarity(first, second)[200:].mean()) < 0.15


def test_one_short_clip_is_not_taken_for_its_positions(models):
    frames = extract_speech(clips_of(noise(1)), Whisper(models["whisper"][0], 1), CPU).frames
    assert frames.std(dim=0).min() > 0.001


def test_raw_frames_and_passes_stay_small_however_long_the_stretch(models, monkeypatch, full_precision):
    encoder, alive, held, passes = load_encoder(Whisper(models["whisper"][0], 0), CPU), weakref.WeakSet(), [], []

    def run(samples):
        passes.append(samples.shape)
        alive.add(frames := encoder.run(samples))
        held.append(sum(each.shape[0] * each.shape[1] * 2 for each in alive))
        return frames

    monkeypatch.setattr(pretrained, "load_encoder", lambda *_: replace(encoder, run=run))
    monkeypatch.setattr(pca, "PROBES", 4)
    monkeypatch.setattr(extraction, "FIT_FRAMES", 3000)
    assert len(extract_speech(clips_of(noise(600)), Whisper(), CPU).frames) == 60_000 + 2 * EDGE
    assert max(length for _, length in passes) <= LONGEST * HOP
    assert 1 < max(batch for batch, _ in passes) <= 4
    assert 10_000 < max(held) < 16_000


def with_config(**changes):
    def change(folder):
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps({**config, **changes}))

    return change


def pickled(folder):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()


def without_a_layer(folder):
    weights = {key: value.clone() for key, value in load_file(folder / "model.safetensors").items()}
    save_file({key: value for key, value in weights.items() if "layers.1." not in key}, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "is neither a folder nor a model that can be downloaded"),
        (lambda folder: (folder / "config.json").unlink(), "config.json cannot be read: No such file"),
        (lambda folder: (folder / "config.json").write_text("{"), "config.json cannot be read"),
        (lambda folder: (folder / "model.safetensors").write_text("version git-lfs"), "cannot be loaded"),
        (lambda folder: (folder / "preprocessor_config.json").write_text('{"sampling_rate": 8000}'), "at 8000 Hz"),
        (pickled, "has no model.safetensors, and pickled weights are never loaded"),
        (without_a_layer, "lacks weights"),
        (with_config(model_type="bert"), "is a model of type bert"),
        (with_config(hidden_size=32), "its weights do not have the sizes"),
        (with_config(num_hidden_layers=1), "features.layer is 2; it must be from 0 to 1 for"),
    ],
)
def test_a_faulty_model_is_one_line_before_any_audio(models, tmp_path, damage, message, capfd):
    damage(shutil.copytree(models["wavlm"][0], tmp_path / "model"))
    with pytest.raises(UtdError, match=message) as caught:
        extract_speech(undecodable(), Pretrained(str(tmp_path / "model"), 2), CPU)
    assert "\n" not in str(caught.value)
    assert capfd.readouterr().err == ""


def test_code_and_files_that_a_config_names_are_ignored(models, tmp_path):
    folder = shutil.copytree(models["wavlm"][0], tmp_path / "model")
    (folder / "own.py").write_text("raise SystemExit('ran')")
    (folder / "adapter_model.bin").write_text("not weights")
    own = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    with_config(auto_map=own, transformers_weights="adapter_model.bin", attn_implementation="own")(folder)
    samples = torch.from_numpy(noise(1))[None]
    found, expected = (
        load_encoder(Pretrained(str(each), 1), CPU).run(samples) for each in (folder, models["wavlm"][0])
    )
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize(
    ("damage", "message"), [(without_a_layer, "lacks weights"), (with_config(d_model=32), "do not have the sizes")]
)
def test_a_faulty_whisper_is_named_too(models, tmp_path, damage, message):
    damage(shutil.copytree(models["whisper"][0], tmp_path / "model"))
    with pytest.raises(UtdError, match=message):
        load_encoder(Whisper(str(tmp_path / "model"), 2), CPU)


@pytest.mark.parametrize("kind", KINDS)
def test_bfloat16_agrees_with_full_precision(models, kind, monkeypatch):
    def frames(abilities):
        monkeypatch.setattr(device, "ABILITIES", abilities)
        return load_encoder(Pretrained(models[kind][0], 2), CPU).run(torch.from_numpy(noise(1))[None])[0]

    quick, full = frames({"avx512_bf16": True}), frames({})
    assert quick.dtype == torch.bfloat16 and torch.cosine_similarity(quick.float(), full).mean() > 0.995


def test_only_models_other_than_whisper_need_the_extra(models, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert load_encoder(Whisper(models["whisper"][0], 1), CPU).positional
    with pytest.raises(SettingError, match=r"pip install '.\[pretrained\]'"):
        extract_speech(undecodable(), Pretrained(models["wavlm"][0], 1), CPU)


def test_no_speech_is_an_error(models):
    with pytest.raises(InputError, match="no speech"):
        extract_speech([], Whisper(models["whisper"][0], 1), CPU)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("kind", KINDS)
def test_half_precision_on_a_gpu_agrees_with_the_cpu(models, kind, place, monkeypatch):
    def attention(*given, **named):
        assert not torch.backends.cuda.cudnn_sdp_enabled()
        return attend(*given, **named)

    attend = torch.nn.functional.scaled_dot_product_attention
    clips, settings = clips_of(noise(9), (0, 1), (1.5, 9)), Pretrained(models[kind][0], 2, components=6)
    monkeypatch.setattr(pca, "PROBES", 4)
    with monkeypatch.context() as patch, pretend_gpu() if place == "cpu" else nullcontext():
        patch.setattr(torch.nn.functional, "scaled_dot_product_attention", attention)
        speech, fitted = extract_with_pca(clips, settings, CUDA)
        frames, fitted = speech.frames.cpu(), fitted.to(CPU)
    expected = extract_speech(clips, settings, CPU, fitted).frames
    assert torch.cosine_similarity(frames, expected).mean() > 0.99


def test_whisper_tiny_by_name_finds_the_words_of_the_demo(monkeypatch, tmp_path):
    monkeypatch.setattr(pca, "PROBES", 8)
    try:
        run = discover(part_of_demo(tmp_path, 24), Settings(features=Whisper("openai/whisper-tiny", 2), device="cpu"))
    except InputError as error:
        if "can be downloaded" not in str(error):
            raise
        pytest.skip(str(error))
    assert next(point for point in run.metrics["pairs"]["curve"] if point["coverage"] >= 0.5)["ned"] < 0.2
