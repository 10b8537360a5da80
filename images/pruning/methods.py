"""Two ways to remove the same share of the weights of the residual blocks' 3x3 convolutions."""

from torch import nn

from resnet_fashion_train.model import Block


def blocks(model: nn.Module) -> list[Block]:
    return [module for module in model.modules() if isinstance(module, Block)]


def convolutions(model: nn.Module) -> list[nn.Conv2d]:
    return [conv for block in blocks(model) for conv in (block.conv1, block.conv2)]


def unstructured(model: nn.Module, sparsity: float) -> None:
    """Zero each convolution's smallest weights. The shapes stay, so a dense kernel does the same work."""
    for conv in convolutions(model):
        ranks = conv.weight.abs().flatten().argsort(stable=True).argsort().view_as(conv.weight)
        conv.weight.masked_fill_(ranks < round(sparsity * ranks.numel()), 0)


def structured(model: nn.Module, sparsity: float) -> None:
    """Drop the weakest channels between each block's two convolutions. Both then really shrink."""
    for block in blocks(model):
        first, norm, second = block.conv1, block.norm1, block.conv2
        # How strongly a channel is driven, times how strongly it is read.
        strength = norm.weight.abs() * second.weight.square().sum((0, 2, 3)).sqrt()
        count = max(1, round((1 - sparsity) * len(strength)))
        kept = strength.argsort(descending=True, stable=True)[:count]
        block.norm1 = nn.BatchNorm2d(count).eval().requires_grad_(False)
        block.norm1.load_state_dict({k: v[kept] if v.dim() else v for k, v in norm.state_dict().items()})
        first.weight = nn.Parameter(first.weight[kept], requires_grad=False)
        second.weight = nn.Parameter(second.weight[:, kept], requires_grad=False)
        first.out_channels = second.in_channels = count


METHODS = {"unstructured": unstructured, "structured": structured}
