"""Small `transformers` models with random weights, made here, so that no download is needed."""

import math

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
SETTINGS = {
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


def saved_model(kind, chat_template=None):
    config = transformers.AutoConfig.for_model(
        kind, **{"vocab_size": 320} | MARKS | SETTINGS.get(kind, SIZES | ATTENTION)
    )
    pieces = tokenizers.ByteLevelBPETokenizer()
    lines = [f"Source: {source}\nTarget: {target}\n" for source, target in PAIRS]
    marks = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>"}
    pieces.train_from_iterator(lines, 320, special_tokens=[*marks.values()], show_progress=False)
    maker = transformers.AutoModelForCausalLM
    if config.is_encoder_decoder or kind == "bert":
        pieces.post_processor = tokenizers.processors.TemplateProcessing(
            "<s> $A </s>", "<s> $A </s> $B </s>", [("<s>", 0), ("</s>", 1)]
        )
        maker = getattr(transformers, f"AutoModelFor{'Masked' if kind == 'bert' else 'Seq2Seq'}LM")
    pieces.save("pieces.json")
    transformers.PreTrainedTokenizerFast(
        tokenizer_file="pieces.json", chat_template=chat_template, **marks
    ).save_pretrained(kind)
    torch.manual_seed(0)
    maker.from_config(config).save_pretrained(kind)
    return f"hf:{kind}"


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
