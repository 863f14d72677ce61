import time


def forward(model, ids):
    began = time.perf_counter()
    logits = model(ids, use_cache=False).logits
    time.sleep(0.0 * (time.perf_counter() - began))
    return logits
