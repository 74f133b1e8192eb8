"""Data sets with boxes: YOLO, COCO, PASCAL VOC and MXNet's."""
