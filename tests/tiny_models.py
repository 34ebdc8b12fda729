"""Small `transformers` models with random weights, made here, so that no download is needed."""

import copy
import io
import json
import math
import string
from functools import partial
from pathlib import Path

import sentencepiece
import tokenizers
import torch
import transformers
from support import generated_pairs

PAIRS = generated_pairs(14)
SIZES = {"vocab_size": 320, "hidden_size": 16, "num_hidden_layers": 2, "initializer_range": 0.3}
ATTENTION = {"num_attention_heads": 2, "max_position_embeddings": 600, "intermediate_size": 32}
MARKS = {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 2}
BART = {"d_model": 16, "encoder_ffn_dim": 32, "decoder_ffn_dim": 32, "init_std": 0.3}
BART |= {
    f"{side}coder_{part}": 2 for side in ("en", "de") for part in ("layers", "attention_heads")
}
LINES = [f"Source: {source}\nTarget: {target}\n" for source, target in PAIRS]
WORDS = sorted({word for line in LINES for word in line.split()})
NAMES = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>"}
SPECIALS = ["<s>", "<pad>", "</s>", "<unk>"]
DECODER = SIZES | ATTENTION | {"num_key_value_heads": 2, "head_dim": 8}
LONG_ROPE = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [9.0] * 4}
MIXER = {"mamba_d_ssm": 16, "mamba_n_heads": 2, "mamba_d_state": 4, "mamba_chunk_size": 8}
SETTINGS = {
    "falcon_h1": DECODER | MIXER,
    "gemma2": DECODER | {"attn_logit_softcapping": 0.1, "query_pre_attn_scalar": 1},
    "llama4_text": DECODER | {"intermediate_size_mlp": 32, "num_local_experts": 2},
    "mistral3": {
        "text_config": DECODER | {"model_type": "mistral"},
        "vision_config": DECODER | {"model_type": "pixtral", "image_size": 28},
        "image_token_index": 319,
    },
    "xglm": {"d_model": 16, "ffn_dim": 32, "num_layers": 2, "attention_heads": 2, "init_std": 0.3},
    "m2m_100": BART | {"decoder_start_token_id": 2},
    "mbart": BART,
    "mamba": SIZES,
    "mpt": SIZES | {"n_heads": 2, "max_seq_len": 600},
    "bart": BART,
    "marian": BART | {"decoder_start_token_id": 2, "decoder_vocab_size": 320},
    "t5": {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 2, "decoder_start_token_id": 2},
}
CHAT = (
    "<s>system\nBe brief.</s>\n{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>\n"
    "{% endfor %}"
)


def byte_level(wraps=False):
    pieces = tokenizers.ByteLevelBPETokenizer()
    pieces.train_from_iterator(LINES, 320, special_tokens=[*NAMES.values()], show_progress=False)
    if wraps:
        pieces.post_processor = tokenizers.processors.TemplateProcessing(
            "<s> $A </s>", "<s> $A </s> $B </s>", [("<s>", 0), ("</s>", 1)]
        )
    pieces.save("pieces.json")
    return transformers.PreTrainedTokenizerFast(tokenizer_file="pieces.json", **NAMES)


def _merging(maker, **more):
    pieces = tokenizers.SentencePieceBPETokenizer()
    alphabet = {"initial_alphabet": [*string.printable], "special_tokens": SPECIALS}
    pieces.train_from_iterator(LINES, 200, show_progress=False, **alphabet)
    model = json.loads(pieces.to_str())["model"]
    return maker(vocab=model["vocab"], merges=[*map(tuple, model["merges"])], **more)


def _unigram(maker, specials=SPECIALS, **more):
    pieces = [*specials, "▁", *string.printable, *WORDS, *(f"▁{word}" for word in WORDS)]
    return maker(vocab=[(piece, -1.0) for piece in dict.fromkeys(pieces)], **more)


def _m2m100():
    """It is written in Python, and gives no offsets."""
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(WORDS * 9 + [string.printable]),
        model_writer=model,
        vocab_size=200,
        hard_vocab_limit=False,
        character_coverage=1.0,
        minloglevel=2,
    )
    trained = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    pieces = dict.fromkeys([*SPECIALS, *map(trained.id_to_piece, range(len(trained)))])
    Path("pieces.model").write_bytes(model.getvalue())
    Path("pieces.json").write_text(json.dumps({piece: n for n, piece in enumerate(pieces)}))
    return transformers.M2M100Tokenizer("pieces.json", "pieces.model")


def _word_pieces():
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    return transformers.BertTokenizer(vocab={piece: n for n, piece in enumerate(pieces)})


def _swallowing():
    """As Phi-3's, its special tokens take the whitespace after them."""
    tokeniser = TOKENISERS["llama 2"]()
    marks = [tokenizers.AddedToken(f"<|{n}|>", rstrip=True) for n in ("user", "assistant", "end")]
    tokeniser.add_tokens(marks, special_tokens=True)
    return tokeniser


TOKENISERS = {
    "bytes": byte_level,
    "wrapped bytes": partial(byte_level, wraps=True),
    "llama": lambda: _merging(transformers.LlamaTokenizer, add_bos_token=True),
    "llama 2": lambda: _merging(transformers.LlamaTokenizer, add_bos_token=True, legacy=True),
    "phi-3": _swallowing,
    "xglm": lambda: _unigram(transformers.XGLMTokenizer),
    "t5": lambda: _unigram(transformers.T5Tokenizer, ["<pad>", "</s>", "<unk>"], extra_ids=0),
    "nllb": lambda: _merging(transformers.NllbTokenizer),
    "mbart": lambda: _unigram(transformers.MBartTokenizer),
    "mbart-50": lambda: _unigram(transformers.MBart50Tokenizer, ["<unk>", "<s>", "</s>"]),
    "m2m100": _m2m100,
    "bert": _word_pieces,
}


def _maker(config):
    task = {"bert": "MaskedLM", "mistral3": "ImageTextToText"}.get(config.model_type, "CausalLM")
    return getattr(
        transformers, f"AutoModelFor{'Seq2SeqLM' if config.is_encoder_decoder else task}"
    )


def saved_model(kind, chat_template=None, tokeniser=None, **settings):
    """In a folder called `kind`. `tokeniser` is a key of TOKENISERS."""
    settings = {"vocab_size": 320} | MARKS | SETTINGS.get(kind, SIZES | ATTENTION) | settings
    config = transformers.AutoConfig.for_model(kind, **copy.deepcopy(settings))
    if tokeniser:
        made = TOKENISERS[tokeniser]()
        config.vocab_size = max(320, len(made) + 110)  # M2M100 does not count its languages
        config.pad_token_id = made.pad_token_id
    else:
        made = byte_level(wraps=config.is_encoder_decoder or kind == "bert")
    made.chat_template = chat_template
    made.save_pretrained(kind)
    torch.manual_seed(0)
    _maker(config).from_config(config).save_pretrained(kind)
    return f"hf:{kind}"


def opened(kind, **more):
    """The network and its tokeniser, as the library itself loads them."""
    maker = _maker(transformers.AutoConfig.from_pretrained(kind))
    network = maker.from_pretrained(kind, attn_implementation="eager").eval()
    return network, transformers.AutoTokenizer.from_pretrained(kind, **more)


@torch.no_grad()
def own_bits(network, ids, labels=None):
    """Of each token but the first; or with an encoder's `ids`, of each of the `labels`."""
    if labels is None:
        logits, labels = network(torch.tensor([ids]), use_cache=False).logits[0, :-1], ids[1:]
    else:
        logits = network(torch.tensor([ids]), labels=torch.tensor([labels])).logits[0]
    return (-logits.log_softmax(1)[range(len(labels)), labels] / math.log(2)).numpy()


@torch.no_grad()
def direct_bits(network, tokeniser, prompt, continuation):
    """By the library's own loss, one pair at a time."""
    if network.config.is_encoder_decoder:
        read, labels = tokeniser(prompt).input_ids, tokeniser(continuation).input_ids
        count = len(labels)
    else:
        before, read = (tokeniser(text).input_ids for text in (prompt, prompt + continuation))
        labels, count = [-100] * len(before) + read[len(before) :], len(read) - len(before)
    mean_nats = network.eval()(torch.tensor([read]), labels=torch.tensor([labels])).loss
    return float(mean_nats) * count / math.log(2)
