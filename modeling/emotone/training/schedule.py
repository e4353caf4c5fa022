"""A recipe as `TrainingArguments`, an optimiser and a learning-rate schedule."""

import math
from pathlib import Path

import torch
from torch.optim.lr_scheduler import LambdaLR
from transformers import TrainingArguments, get_cosine_schedule_with_warmup
from transformers.integrations.integration_utils import (
    INTEGRATION_TO_CALLBACK,
    get_available_reporting_integrations,
)

from emotone.errors import EmotoneError
from emotone.training.muon import Muon, is_hidden_matrix
from emotone.training.recipe import Recipe
from emotone.training.run_folder import RunFolder, last_epoch
from emotone.training.trainer import EmotionTrainer

OPTIMIZERS = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "muon": Muon}
# The range within which `steps` chooses the number of epochs.
FEWEST_EPOCHS, MOST_EPOCHS = 10, 120
# The other processes wait while the first fills the feature cache, which can take hours.
LONGEST_WAIT_SECONDS = 48 * 3600


def training_arguments(recipe: Recipe, folder: Path) -> TrainingArguments:
    _check_trackers(recipe.report_to)
    on_cpu = not torch.cuda.is_available()  # Apple's GPUs lack the float64 that the hybrid needs
    return TrainingArguments(
        output_dir=str(folder),
        seed=recipe.seed,
        use_cpu=on_cpu,
        per_device_train_batch_size=recipe.batch_size,
        per_device_eval_batch_size=recipe.batch_size,
        gradient_accumulation_steps=recipe.gradient_accumulation,
        max_grad_norm=recipe.max_gradient_norm,
        eval_strategy="epoch",
        logging_strategy="epoch",
        save_strategy="epoch",
        load_best_model_at_end=recipe.patience is not None,
        metric_for_best_model=recipe.monitor if recipe.patience else None,
        restore_callback_states_from_checkpoint=True,
        ddp_timeout=LONGEST_WAIT_SECONDS,
        dataloader_pin_memory=not on_cpu,
        disable_tqdm=True,
        report_to=recipe.report_to,
        run_name=folder.parent.name if recipe.report_to else None,
    )


def _check_trackers(names: list[str]) -> None:
    """Before the features are cached, which can take hours."""
    for name in names:
        if name not in INTEGRATION_TO_CALLBACK:
            raise EmotoneError(f"report_to names {name}. Choose from {', '.join(INTEGRATION_TO_CALLBACK)}.")
        if name not in get_available_reporting_integrations():
            raise EmotoneError(f"report_to names {name}, which is not installed. Install it with pip.")


def set_schedule(trainer: EmotionTrainer, folder: RunFolder) -> None:
    """Fix the number of epochs, which depends on the data, and build the optimiser for it."""
    recipe = trainer.recipe
    per_epoch = math.ceil(len(trainer.get_train_dataloader()) / recipe.gradient_accumulation)
    epochs = recipe.epochs or min(max(round(recipe.steps / per_epoch), FEWEST_EPOCHS), MOST_EPOCHS)
    trainer.args.num_train_epochs = last_epoch(folder, epochs, per_epoch)
    trainer.optimizer, trainer.lr_scheduler = make_optimizer(
        trainer.model, recipe, per_epoch, epochs * per_epoch, trainer.bfloat16
    )


def make_optimizer(
    model: torch.nn.Module, recipe: Recipe, per_epoch: int, steps: int, bfloat16: bool
) -> tuple[torch.optim.Optimizer, LambdaLR]:
    """The optimiser, and its schedule over that many steps."""
    groups: dict[tuple[float, float, bool], list[torch.Tensor]] = {}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            rate = recipe.learning_rate * (recipe.backbone_rate_factor if "backbone" in name else 1)
            decays = recipe.optimizer == "adam" or parameter.ndim > 1
            orthogonal = recipe.optimizer == "muon" and is_hidden_matrix(name, parameter)
            groups.setdefault((rate, recipe.weight_decay * decays, orthogonal), []).append(parameter)
    optimizer = OPTIMIZERS[recipe.optimizer](
        [
            {
                "params": group,
                "lr": rate,
                "weight_decay": decay,
                "orthogonal": orthogonal,
                "bfloat16": bfloat16,
            }
            for (rate, decay, orthogonal), group in groups.items()
        ],
        betas=recipe.betas,
        fused=True,
    )
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm1d):
            # Batches of like length are unlike each other, so a long run averages over more of them.
            module.momentum = min(max(30 / steps, 0.01), 0.1)
    if decay := recipe.decay_per_epoch:
        return optimizer, LambdaLR(optimizer, lambda step: decay ** (step // per_epoch))
    return optimizer, get_cosine_schedule_with_warmup(optimizer, int(recipe.warmup * steps), steps)
