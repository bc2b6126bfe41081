#!/bin/sh
# A support agent that knows two orders. It is given the message, and works in a folder of its own.
case $1 in
    *receipt*) echo "Order 1001: 25.00" > receipt.txt; echo "I have saved receipt.txt." ;;
    *1001*) echo "Order 1001 has shipped." ;;
    *1002*) echo "Order 1002 is being packed." ;;
    *) echo "I can only help with orders." ;;
esac
