"""SAM's layers and weights, reordered for a thousand single-point prompts on one image.

A prompt has 7 tokens and the image 4,096, so each cross-attention projects the prompt tokens instead of the image.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lowlevel_seg.models.backbones.attention import compute_sam_attention

#: Maps a slice of b points, and the height h and width w of an embedding crop, to mask logits (b, 3, 4h, 4w).
LogitsFunction = Callable[[slice, int, int], Tensor]


class PerHeadAttention(nn.Module):
    """Runs an image encoder's attention layer on (B, h, w, C) one head at a time, which saves gigabytes."""

    def __init__(self, attention: Any) -> None:
        super().__init__()
        self.attention = attention

    def forward(self, x: Tensor) -> Tensor:
        attention = self.attention
        qkv = attention.qkv(x).flatten(1, 2).unflatten(-1, (3, attention.num_heads, -1))
        query, key, value = qkv.permute(2, 0, 3, 1, 4)
        output = compute_sam_attention(attention, query, key, value, (x.shape[1], x.shape[2]), heads_per_chunk=1)
        return attention.proj(output.view(x.shape))


class PointDecoder:
    """SAM's mask decoder for one image embedding (1, C, h, w) and batches of up to `max_batch_size` points."""

    def __init__(self, sam: Any, embedding: Tensor, max_batch_size: int) -> None:
        self.grid = embedding.shape[-2:]
        self._prompt_encoder = sam.prompt_encoder
        self._decoder = sam.mask_decoder
        self._initial_image = embedding.flatten(2).mT.contiguous() + self._prompt_encoder.no_mask_embed.weight
        # Each call overwrites this buffer (max_batch_size, N, C), which is faster than allocating one.
        self._image_buffer = self._initial_image.repeat(max_batch_size, 1, 1)
        self._constant_terms = self._precompute_constant_terms()

    def _precompute_constant_terms(self) -> dict[nn.Module, Tensor]:
        """Compute the term (N, D) of each image key or query projection that does not depend on the point."""
        position_embedding = self._prompt_encoder.get_dense_pe()[0].flatten(1).T
        transformer = self._decoder.transformer
        first_layer, *remaining_layers = transformer.layers
        projections = [transformer.final_attn_token_to_image.k_proj]
        for layer in remaining_layers:
            projections.append(layer.cross_attn_token_to_image.k_proj)
            projections.append(layer.cross_attn_image_to_token.q_proj)
        terms = {projection: projection(position_embedding) for projection in projections}
        # No point has modified the image before the first layer, so its entire projection is constant.
        for projection in (first_layer.cross_attn_token_to_image.k_proj, first_layer.cross_attn_image_to_token.q_proj):
            terms[projection] = projection(self._initial_image[0] + position_embedding)
        return terms

    def __call__(self, points: Tensor) -> tuple[Tensor, LogitsFunction]:
        """Map points (B, 2) to predicted IoUs (B, 3) and a function for their logits, valid until the next call."""
        tokens, image = self._run_transformer(self._embed_points(points))
        # Token 0 predicts the IoUs. Mask 0 is SAM's single-mask output, which is not used.
        hypernetworks = self._decoder.output_hypernetworks_mlps
        mask_weights = torch.stack(
            [hypernetworks[index](tokens[:, 1 + index]) for index in range(1, len(hypernetworks))], 1
        )

        def compute_logits(point_slice: slice, height: int, width: int) -> Tensor:
            embedding = image[point_slice].unflatten(1, self.grid)[:, :height, :width]
            return self._compute_mask_logits(embedding, mask_weights[point_slice])

        return self._decoder.iou_prediction_head(tokens[:, 0])[:, 1:], compute_logits

    def _embed_points(self, points: Tensor) -> Tensor:
        """Map foreground points (B, 2) to prompt tokens (B, T, C), with the output tokens first."""
        point_labels = torch.ones_like(points[:, :1], dtype=torch.int)
        point_tokens, _ = self._prompt_encoder((points[:, None], point_labels), None, None)
        output_tokens = torch.cat([self._decoder.iou_token.weight, self._decoder.mask_tokens.weight])
        return torch.cat([output_tokens.expand(len(points), -1, -1), point_tokens], 1)

    def _run_transformer(self, prompt: Tensor) -> tuple[Tensor, Tensor]:
        """Run the two-way transformer, and return the tokens (B, T, C) and each point's image embedding (B, N, C)."""
        transformer = self._decoder.transformer
        tokens = prompt
        image = self._initial_image
        for layer in transformer.layers:
            if layer.skip_first_layer_pe:
                tokens = layer.self_attn(q=tokens, k=tokens, v=tokens)
            else:
                queries = tokens + prompt
                tokens = tokens + layer.self_attn(q=queries, k=queries, v=tokens)
            tokens = layer.norm1(tokens)
            tokens = tokens + self._attend_tokens_to_image(layer.cross_attn_token_to_image, tokens + prompt, image)
            tokens = layer.norm2(tokens)
            tokens = layer.norm3(tokens + layer.mlp(tokens))
            image = self._attend_image_to_tokens(layer.cross_attn_image_to_token, tokens + prompt, tokens, image)
            image = _apply_layer_norm_in_place(layer.norm4, image)
        tokens = tokens + self._attend_tokens_to_image(transformer.final_attn_token_to_image, tokens + prompt, image)
        return transformer.norm_final_attn(tokens), image

    def _compute_mask_logits(self, embedding: Tensor, mask_weights: Tensor) -> Tensor:
        """Upscale an embedding (b, h, w, C), and apply `mask_weights` (b, 3, C') to get logits (b, 3, 4h, 4w)."""
        batch_size, height, width, _ = embedding.shape
        first_convolution, norm, _, second_convolution, _ = self._decoder.output_upscaling
        features = _apply_transposed_convolution(first_convolution, embedding)
        features = F.gelu(F.layer_norm(features, norm.weight.shape, norm.weight, norm.bias, norm.eps))
        features = _apply_transposed_convolution(second_convolution, features)  # (b, h, w, 2, 2, 2, 2, C')
        logits = (F.gelu(features).flatten(1, -2) @ mask_weights.mT).view(*features.shape[:-1], -1)
        return logits.permute(0, 7, 1, 3, 5, 2, 4, 6).reshape(batch_size, -1, 4 * height, 4 * width)

    def _compute_attention_scores(self, head_count: int, tokens: Tensor, projection: Any, image: Tensor) -> Tensor:
        """Score projected tokens (B, T, D) against `projection(image + position_embedding)`: (B, heads * T, N)."""
        scale = (head_count / tokens.shape[-1]) ** 0.5
        tokens = tokens.unflatten(-1, (head_count, -1)).transpose(1, 2) * scale
        constant_term = self._constant_terms[projection].T.unflatten(0, (head_count, -1))
        scores = torch.einsum("bhtd,hdn->bhtn", tokens, constant_term).flatten(1, 2)
        if image is self._initial_image:
            return scores
        image_space_tokens = tokens @ projection.weight.unflatten(0, (head_count, -1))
        return scores.baddbmm_(image_space_tokens.flatten(1, 2), image.mT)

    def _attend_tokens_to_image(self, attention: Any, queries: Tensor, image: Tensor) -> Tensor:
        """Return the tokens' residual (B, T, C). The value projection runs after the weighted average."""
        head_count = attention.num_heads
        weights = self._compute_attention_scores(head_count, attention.q_proj(queries), attention.k_proj, image)
        weights = weights.softmax(-1)
        averages = (weights @ image.squeeze(0)).unflatten(1, (head_count, -1))
        values = averages @ attention.v_proj.weight.unflatten(0, (head_count, -1)).mT
        return attention.out_proj(values.transpose(1, 2).flatten(2) + attention.v_proj.bias)

    def _attend_image_to_tokens(self, attention: Any, keys: Tensor, tokens: Tensor, image: Tensor) -> Tensor:
        """Return the image (B, N, C) plus its residual. The output projection runs before the weighted average."""
        head_count = attention.num_heads
        scores = self._compute_attention_scores(head_count, attention.k_proj(keys), attention.q_proj, image)
        weights = scores.unflatten(1, (head_count, -1)).softmax(2)
        values = attention.v_proj(tokens).unflatten(-1, (head_count, -1)).transpose(1, 2)
        output_weight = attention.out_proj.weight.T.unflatten(0, (head_count, -1))
        # Each head's attention weights sum to 1, so the heads together add the bias once.
        values = values @ output_weight + attention.out_proj.bias / head_count
        if image is self._initial_image:
            image = self._image_buffer[: len(tokens)].copy_(image)
        return image.baddbmm_(weights.flatten(1, 2).mT, values.flatten(1, 2))


def _apply_transposed_convolution(convolution: Any, features: Tensor) -> Tensor:
    """Apply a 2x2 transposed convolution of stride 2 to (..., C), and return (..., 2, 2, C')."""
    weight = convolution.weight.permute(2, 3, 1, 0).flatten(0, 2)
    return F.linear(features, weight, convolution.bias.repeat(4)).unflatten(-1, (2, 2, -1))


def _apply_layer_norm_in_place(norm: Any, x: Tensor) -> Tensor:
    x.sub_(x.mean(-1, keepdim=True))
    variance = torch.linalg.vector_norm(x, dim=-1, keepdim=True) ** 2 / x.shape[-1]
    x.mul_((variance + norm.eps).rsqrt())
    return torch.addcmul(norm.bias, x, norm.weight, out=x)
