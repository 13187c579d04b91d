# A small CPU training image with the real SageMaker training toolkit, whose `train` command SageMaker starts.
#   docker build --tag spotcheck-training containers/training
ARG BASE=python:3.12
FROM ${BASE}

ARG PACKAGES="sagemaker-training sagemaker-pytorch-training torch numpy"
RUN python -m pip install --no-cache-dir ${PACKAGES}

# With this module the toolkit can start torchrun. Build with an empty one if PyTorch is left out.
ARG MODULE=sagemaker_pytorch_container.training:main
ENV SAGEMAKER_TRAINING_MODULE=${MODULE} PYTHONUNBUFFERED=1
