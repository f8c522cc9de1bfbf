"""Write the weights that the shipped fusion detector starts from.

hf download timm/resnet18.a1_in1k model.safetensors --local-dir resnet18
python tools/imagenet_start.py resnet18/model.safetensors start.safetensors
"""

import argparse

from safetensors.torch import load_file

from spikemot_snn.fusion.resnet import from_imagenet
from spikemot_snn.fusion.settings import FusionSettings
from spikemot_snn.models.weights import save_weights

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("resnet18")
    parser.add_argument("out")
    args = parser.parse_args()
    save_weights(args.out, from_imagenet(load_file(args.resnet18)), FusionSettings(), half=True)
